#include "image/symbols/symbol_tree.h"

#include <stddef.h>

static bool is_red(const struct symbol_entry *entry)
{
	return entry && entry->red;
}

static int side_of(const struct symbol_entry *entry)
{
	return entry->parent->child[1] == entry;
}

static void attach(struct symbol_entry *parent, int side, struct symbol_entry *child)
{
	parent->child[side] = child;
	if (child)
		child->parent = parent;
}

/* Hangs `heir`, which can be NULL, where `entry` hangs. */
static void replace(struct symbol_entry **root, struct symbol_entry *entry,
		    struct symbol_entry *heir)
{
	if (entry->parent)
		entry->parent->child[side_of(entry)] = heir;
	else
		*root = heir;
	if (heir)
		heir->parent = entry->parent;
}

/* Rotates an entry into its parent's place. */
static void lift(struct symbol_entry **root, struct symbol_entry *entry)
{
	struct symbol_entry *parent = entry->parent;
	int side = side_of(entry);
	replace(root, parent, entry);
	attach(parent, side, entry->child[!side]);
	attach(entry, !side, parent);
}

static void balance_after_insert(struct symbol_entry **root, struct symbol_entry *entry)
{
	while (is_red(entry->parent)) {
		struct symbol_entry *parent = entry->parent;
		struct symbol_entry *grandparent = parent->parent;
		struct symbol_entry *uncle = grandparent->child[!side_of(parent)];
		grandparent->red = true;
		if (is_red(uncle)) {
			parent->red = uncle->red = false;
			entry = grandparent;
			continue;
		}
		if (side_of(entry) != side_of(parent)) {
			lift(root, entry);
			parent = entry;
		}
		lift(root, parent);
		parent->red = false;
		break;
	}
	(*root)->red = false;
}

void symbol_tree_insert(struct symbol_entry **root, struct symbol_entry *entry)
{
	struct symbol_entry **link = root;
	entry->parent = entry->child[0] = entry->child[1] = NULL;
	while (*link) {
		entry->parent = *link;
		link = &(*link)->child[entry->start >= (*link)->start];
	}
	*link = entry;
	entry->red = true;
	balance_after_insert(root, entry);
}

/* One side of `parent` is a black entry short, and a red child of its sibling makes up for it. */
static void borrow_from_sibling(struct symbol_entry **root, struct symbol_entry *parent, int side)
{
	struct symbol_entry *sibling = parent->child[!side];
	if (!is_red(sibling->child[!side])) {
		sibling = sibling->child[side];
		lift(root, sibling);
	}
	lift(root, sibling);
	sibling->red = parent->red;
	parent->red = sibling->child[!side]->red = false;
}

/* The paths through `entry`, which can be NULL, have lost a black entry. */
static void balance_after_remove(struct symbol_entry **root, struct symbol_entry *parent,
				 struct symbol_entry *entry)
{
	for (; parent && !is_red(entry); entry = parent, parent = parent->parent) {
		int side = parent->child[0] != entry;
		struct symbol_entry *sibling = parent->child[!side];
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): its side is the taller. */
		if (sibling->red) {
			lift(root, sibling);
			sibling->red = false;
			parent->red = true;
			sibling = parent->child[!side];
		}
		if (is_red(sibling->child[0]) || is_red(sibling->child[1])) {
			borrow_from_sibling(root, parent, side);
			return;
		}
		sibling->red = true;
	}
	if (entry)
		entry->red = false;
}

void symbol_tree_remove(struct symbol_entry **root, struct symbol_entry *entry)
{
	/* An entry with two children keeps its place filled by its successor. */
	struct symbol_entry *leaver =
		entry->child[0] && entry->child[1] ? symbol_tree_first(entry->child[1]) : entry;
	struct symbol_entry *orphan = leaver->child[!leaver->child[0]];
	struct symbol_entry *parent = leaver->parent == entry ? leaver : leaver->parent;
	bool was_red = leaver->red;

	replace(root, leaver, orphan);
	if (leaver != entry) {
		replace(root, entry, leaver);
		attach(leaver, 0, entry->child[0]);
		attach(leaver, 1, entry->child[1]);
		leaver->red = entry->red;
	}
	if (!was_red)
		balance_after_remove(root, parent, orphan);
}

struct symbol_entry *symbol_tree_first(struct symbol_entry *root)
{
	while (root && root->child[0])
		root = root->child[0];
	return root;
}

struct symbol_entry *symbol_tree_next(struct symbol_entry *entry)
{
	if (entry->child[1])
		return symbol_tree_first(entry->child[1]);
	while (entry->parent && side_of(entry))
		entry = entry->parent;
	return entry->parent;
}
