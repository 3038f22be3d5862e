/* The flame graph. Nothing here recurses, as a traced stack can be deeper than the browser's. */
/* exported mergeThreads, FlameGraph, BINARY_HUES */
"use strict";

const ROW_HEIGHT = 19;
const NARROWEST_FRAME = 0.4;
const NARROWEST_LABEL = 28;
/* Callers that stay in view above the frame that is zoomed to. */
const CALLERS_IN_VIEW = 3;
const BINARY_HUES = [24, 208, 150, 275, 345, 185, 80];

function makeNode(parent, fn) {
	const depth = parent ? parent.depth + 1 : 0;
	return {parent, fn, depth, children: [], calls: 0, time: 0, instructions: 0, guessed: false};
}

/* One tree for these threads. Each lists its nodes callers first, six numbers a node. */
function mergeThreads(threads, functions) {
	const root = makeNode(null, null);
	const nodes = [root];
	const byIndex = new Map(functions.map(fn => [fn.index, fn]));
	const stride = functions.reduce((most, fn) => Math.max(most, fn.index), 0) + 1;
	const known = new Map();
	for (const thread of threads) {
		const path = [0];
		root.time += thread.time;
		root.instructions += thread.instructions;
		for (let at = 0; at < thread.nodes.length; at += 6) {
			const [depth, fn, calls, time, instructions, guessed] = thread.nodes.slice(at, at + 6);
			const key = path[depth] * stride + fn;
			if (!known.has(key)) {
				const parent = nodes[path[depth]];
				known.set(key, nodes.length);
				nodes.push(makeNode(parent, byIndex.get(fn)));
				parent.children.push(nodes[nodes.length - 1]);
			}
			path[depth + 1] = known.get(key);
			const node = nodes[path[depth + 1]];
			node.calls += calls;
			node.time += time;
			node.instructions += instructions;
			node.guessed = node.guessed || guessed > 0;
		}
	}
	return nodes;
}

class FlameGraph {
	/* `listener` has hover(node, event) and zoom(node). */
	constructor(view, listener) {
		this.view = view;
		this.canvas = view.querySelector("canvas");
		this.listener = listener;
		this.isSearching = false;
		this.canvas.onmousemove = event => listener.hover(this.nodeAt(event), event);
		this.canvas.onmouseleave = event => listener.hover(null, event);
		this.canvas.onclick = event => this.zoom(this.nodeAt(event));
		view.onkeydown = event => this.step(event);
		view.onscroll = () => this.draw();
		addEventListener("resize", () => this.layOut());
	}

	/* Keeps the zoom if only the weight changes. */
	show(nodes, weight) {
		const keepsZoom = nodes === this.nodes && this.focus[weight] > 0;
		this.nodes = nodes;
		this.weight = weight;
		for (const node of nodes)
			node.children.sort((a, b) => b[weight] - a[weight]);
		this.zoom(keepsZoom ? this.focus : nodes[0]);
	}

	zoom(node) {
		if (!node)
			return;
		this.focus = node;
		this.layOut();
		const top = node.depth * ROW_HEIGHT - this.view.scrollTop;
		if (top < 0 || top > this.view.clientHeight / 3)
			this.view.scrollTop = (node.depth - CALLERS_IN_VIEW) * ROW_HEIGHT;
		this.draw();
		this.listener.zoom(node);
	}

	step(event) {
		const {parent, children} = this.focus;
		const siblings = parent ? parent.children : [];
		const at = siblings.indexOf(this.focus);
		const targets = {
			ArrowUp: parent, ArrowDown: children[0],
			ArrowLeft: siblings[at - 1], ArrowRight: siblings[at + 1],
		};
		if (event.key in targets) {
			event.preventDefault();
			this.zoom(targets[event.key]);
		}
	}

	/* The share of the whole that is in or below the functions that match. */
	matchedShare() {
		const pending = [this.nodes[0]];
		let sum = 0;
		while (pending.length) {
			const node = pending.pop();
			if (node.fn && node.fn.matches)
				sum += node[this.weight];
			else
				node.children.forEach(child => pending.push(child));
		}
		return sum / (this.nodes[0][this.weight] || 1);
	}

	layOut() {
		const width = this.view.clientWidth;
		const scale = width / (this.focus[this.weight] || 1);
		this.rows = [];
		for (let node = this.focus; node; node = node.parent)
			this.rows.push([{node, x: 0, width}]);
		this.rows.reverse();
		for (let row = this.rows[this.focus.depth]; (row = this.rowBelow(row, scale)).length;)
			this.rows.push(row);
		/* It does not shrink while zoomed, so that the page stays still under the pointer. */
		this.rowCount = Math.max(this.rows.length, this.focus.parent ? this.rowCount : 0);
		this.canvas.parentNode.style.height = `${this.rowCount * ROW_HEIGHT + 1}px`;
		this.canvas.style.height = "0";
		this.draw();
	}

	rowBelow(row, scale) {
		const below = [];
		for (const box of row) {
			let x = box.x;
			for (const node of box.node.children) {
				const width = node[this.weight] * scale;
				if (width < NARROWEST_FRAME)
					break;
				below.push({node, x, width});
				x += width;
			}
		}
		return below;
	}

	nodeAt({offsetX, offsetY}) {
		const row = this.rows[Math.floor((offsetY + this.view.scrollTop) / ROW_HEIGHT)] || [];
		const box = row.find(({x, width}) => offsetX >= x && offsetX < x + width);
		return box ? box.node : null;
	}

	/* The canvas is only as tall as the view, and gets the rows that are scrolled into it. */
	draw() {
		const {clientWidth, clientHeight, scrollTop} = this.view;
		this.canvas.width = Math.round(clientWidth * devicePixelRatio);
		this.canvas.height = Math.round(clientHeight * devicePixelRatio);
		this.canvas.style.height = `${clientHeight}px`;
		const pen = this.canvas.getContext("2d");
		const theme = FlameGraph.theme();
		pen.scale(devicePixelRatio, devicePixelRatio);
		pen.font = `11px ${theme.mono}`;
		pen.textBaseline = "middle";
		theme.letterWidth = pen.measureText("m").width;
		theme.hatch = pen.createPattern(FlameGraph.hatch(theme.panel), "repeat");

		const first = Math.floor(scrollTop / ROW_HEIGHT);
		const end = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT);
		for (const row of this.rows.slice(first, end)) {
			for (const box of row)
				this.drawFrame(pen, theme, box, box.node.depth * ROW_HEIGHT - scrollTop + 1);
		}
	}

	drawFrame(pen, theme, {node, x, width}, y) {
		const shape = [x, y, width > 2 ? width - 1 : width, ROW_HEIGHT - 1];
		pen.globalAlpha = node.depth < this.focus.depth ? 0.55 : 1;
		pen.fillStyle = this.fillOf(node.fn, theme);
		pen.fillRect(...shape);
		if (node.guessed) {
			pen.fillStyle = theme.hatch;
			pen.fillRect(...shape);
		}
		if (width < NARROWEST_LABEL)
			return;
		const name = node.fn ? node.fn.name : "all";
		const room = Math.floor((width - 8) / theme.letterWidth);
		const label = name.length > room ? `${name.slice(0, room - 1)}…` : name;
		pen.fillStyle = theme.ink;
		pen.fillText(label, x + 4, y + ROW_HEIGHT / 2, width - 8);
	}

	fillOf(fn, theme) {
		if (fn && this.isSearching)
			return fn.matches ? theme.match : theme.plain;
		return fn ? FlameGraph.colour(fn.binaryRank, theme, fn.index * 5 % 9 - 4) : theme.plain;
	}

	/* The hue tells the binary, and the shade tells neighbours apart. */
	static colour(binaryRank, theme, shade = 0) {
		if (binaryRank >= BINARY_HUES.length)
			return `hsl(0, 0%, ${theme.lightness + shade}%)`;
		const hue = BINARY_HUES[binaryRank] + 1.5 * shade;
		return `hsl(${hue}, ${theme.saturation}%, ${theme.lightness + shade}%)`;
	}

	static theme() {
		const style = getComputedStyle(document.documentElement);
		const get = name => style.getPropertyValue(`--${name}`);
		return {
			ink: get("ink"), panel: get("panel"), mono: get("mono"),
			plain: get("frame-plain"), match: get("frame-match"),
			saturation: Number(get("frame-saturation")), lightness: Number(get("frame-lightness")),
		};
	}

	static hatch(colour) {
		const tile = Object.assign(document.createElement("canvas"), {width: 6, height: 6});
		const pen = tile.getContext("2d");
		pen.fillStyle = colour;
		for (let x = 0; x < 6; x++)
			pen.fillRect(x, 5 - x, 1, 1);
		return tile;
	}
}
