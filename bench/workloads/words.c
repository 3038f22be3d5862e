/* A small program with a long trace: it makes up words, sorts them, and counts those that differ.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	ROUNDS = 64,
	WORDS = 5000,
	WORD_SIZE = 8,
};

static unsigned next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1;
	return *state >> 40;
}

static void make_up(char *word, uint64_t *state)
{
	size_t length = 1 + next_random(state) % (WORD_SIZE - 1);

	for (size_t i = 0; i < length; i++)
		word[i] = (char)('a' + next_random(state) % 26);
	word[length] = '\0';
}

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

int main(void)
{
	char words[WORDS][WORD_SIZE];
	uint64_t state = 1;
	size_t distinct = 0;

	for (int round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < WORDS; i++)
			make_up(words[i], &state);
		qsort(words, WORDS, WORD_SIZE, compare);
		for (size_t i = 0; i < WORDS; i++)
			distinct += !i || strcmp(words[i - 1], words[i]) != 0;
	}
	printf("%zu\n", distinct);
	return 0;
}
