/* The report's page. Names come from the traced program, so they only ever become text nodes. */
/* global mergeThreads, FlameGraph, BINARY_HUES */
"use strict";

const ROWS_AT_ONCE = 200;

const byId = id => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const table = {column: null, isAscending: false, limit: ROWS_AT_ONCE, chosen: null};
const flame = new FlameGraph(byId("flame"), {hover: showTip, zoom: followZoom});

function element(tag, className, ...children) {
	const made = document.createElement(tag);
	if (className)
		made.className = className;
	made.append(...children);
	return made;
}

const numberFormat = new Intl.NumberFormat("en-US");
const count = value => numberFormat.format(value);
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = share => `${(100 * share).toFixed(share < 0.001 ? 3 : 1)}%`;
const baseName = path => path.slice(path.lastIndexOf("/") + 1);
const threadName = thread => `${thread.name} ${thread.tid}`;

function time(ns) {
	if (report.cycles)
		return count(ns);
	for (const [size, unit] of [[1e9, "s"], [1e6, "ms"], [1e3, "µs"]]) {
		if (ns >= size * 0.9995)
			return `${(ns / size).toFixed(ns < 10 * size ? 2 : ns < 100 * size ? 1 : 0)} ${unit}`;
	}
	return `${ns} ns`;
}

const weightName = () => report.cycles && flame.weight === "time" ? "cycles" : flame.weight;
const duration = report.timed ? time : count;
const total = key => report.threads.reduce((sum, thread) => sum + thread[key], 0);
const breaks = report.losses.reduce((sum, loss) => sum + loss.count, 0);
const totals = {time: total("time"), instructions: total("instructions")};

/* A line break or a change of direction in a name must not rearrange the page. */
function visible(name) {
	return name.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, letter =>
		letter === "\n" ? "\\n" : `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/* Returns the binaries, the busiest first. */
function prepareNames() {
	const work = new Map();
	report.threads.forEach(thread => thread.name = visible(thread.name));
	report.functions.forEach(fn => {
		const mark = fn.inlined ? " (inlined)" : "";
		Object.assign(fn, {name: visible(fn.name) + mark, binary: visible(fn.binary)});
		work.set(fn.binary, (work.get(fn.binary) || 0) + fn.selfInstructions);
	});
	const ranked = [...work.keys()].sort((a, b) => work.get(b) - work.get(a));
	const ranks = new Map(ranked.map((binary, rank) => [binary, rank]));
	report.functions.forEach(fn => fn.binaryRank = ranks.get(fn.binary));
	return ranked;
}

function showSummary() {
	const add = (name, value, className) => byId("summary").append(
		element("div", "", element("dt", "", name), element("dd", className, value)));
	byId("title").textContent = visible(report.title);
	document.title = `${visible(report.title)} – hwtrace report`;
	if (report.timed)
		add(report.cycles ? "Cycles" : "Time in threads", time(totals.time));
	add("Instructions", count(totals.instructions));
	add("Calls", count(report.functions.reduce((sum, fn) => sum + fn.calls, 0)));
	add("Threads", count(report.threads.length));
	add("Trace lost", breaks ? counted(breaks, "gap") : "none", breaks ? "warning" : "");
}

function showNotices() {
	const notice = (text, kind = "") => byId("notices").append(element("p", `notice ${kind}`, text));
	for (const line of report.triggers)
		notice(`${line[0].toUpperCase()}${line.slice(1)}`);
	if (report.emulated && report.timed && !report.cycles)
		notice("The trace is emulated: its times are 1 ns an instruction, plus the time in system calls.");
	if (!report.timed && !report.windows)
		notice("The trace has no time, or only the kernel's coarse time, so this is in instructions.");
	if (breaks) {
		const causes = report.losses.map(loss => `${loss.cause}: ${count(loss.count)}`).join("; ");
		notice(`The trace has ${counted(breaks, "gap")} (${causes}). ` +
			"What ran there is not counted.", "warning");
	}
	if (report.pruned) {
		byId("pruned").textContent = `The graph leaves out its ${count(report.pruned)} narrowest ` +
			"frames. Their callers' widths and the table still count them.";
	}
}

function showLegend(binaries) {
	const theme = FlameGraph.theme();
	const entries = binaries.slice(0, BINARY_HUES.length + 1).map((binary, rank) => {
		const swatch = element("span", "swatch");
		swatch.style.background = FlameGraph.colour(rank, theme);
		return element("span", "", swatch, rank < BINARY_HUES.length ? baseName(binary) : "others");
	});
	byId("legend").replaceChildren(...entries,
		element("span", "", element("span", "swatch guessed"), "guessed: its call was not seen"));
}

function describeFrame(node) {
	const root = flame.nodes[0];
	const line = (key, text) => element("p", "", `${text} (${percent(node[key] / (root[key] || 1))})`);
	return [
		element("h3", "", node.fn ? node.fn.name : "all"),
		node.fn && element("p", "quiet", `${baseName(node.fn.binary)}, ${counted(node.calls, "call")}`),
		report.timed && line(report.cycles ? "cycles" : "time", time(node.time)),
		line("instructions", counted(node.instructions, "instruction")),
		node.guessed && element("p", "warning", "Guessed: a call was not seen, and may have begun earlier."),
	].filter(Boolean);
}

function showTip(node, {clientX, clientY}) {
	const tip = byId("tip");
	tip.hidden = !node;
	if (!node)
		return;
	tip.replaceChildren(...describeFrame(node));
	tip.style.left = "0";
	tip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
	tip.style.top = `${Math.max(0, Math.min(clientY + 16, innerHeight - tip.offsetHeight - 4))}px`;
}

function followZoom(node) {
	byId("reset").disabled = !node.parent;
	byId("tip").hidden = true;
	if (node.fn)
		choose(node.fn);
}

function showFlame(nodes) {
	flame.show(nodes, byId("weight").value);
	showMatches();
}

function showThread() {
	const thread = report.threads[byId("thread").value];
	showFlame(mergeThreads(thread ? [thread] : report.threads, report.functions));
}

function showMatches() {
	const matches = report.functions.filter(fn => fn.matches).length;
	byId("matches").value = flame.isSearching ?
		`${counted(matches, "function")}, ${percent(flame.matchedShare())} of ${weightName()}` : "";
}

function search() {
	const wanted = byId("search").value.toLowerCase();
	report.functions.forEach(fn => fn.matches = fn.name.toLowerCase().includes(wanted));
	flame.isSearching = wanted !== "";
	flame.draw();
	showMatches();
	showRows(ROWS_AT_ONCE);
}

const COLUMNS = [
	{key: "name", title: "Function", format: String, className: "text name"},
	{key: "binary", title: "Binary", format: baseName, className: "text quiet"},
	{key: "calls", title: "Calls", format: count},
	report.timed && {key: "selfTime", title: "Self", format: time, whole: totals.time},
	report.timed && {key: "totalTime", title: "Total", format: time, whole: totals.time},
	{key: "selfInstructions", title: "Self insns", format: count, whole: totals.instructions},
	{key: "totalInstructions", title: "Total insns", format: count, whole: totals.instructions},
	{key: "least", title: "Least", format: duration},
	{key: "median", title: "Median", format: duration},
	{key: "p99", title: "p99", format: duration},
	{key: "longest", title: "Longest", format: duration},
].filter(Boolean);

function makeCell(fn, column) {
	const value = fn[column.key];
	const cell = element("td", column.className, value === undefined ? "–" : column.format(value));
	if (column.whole) {
		cell.className = "share";
		cell.style.setProperty("--share", Math.min(1, value / column.whole).toFixed(4));
		cell.title = percent(value / column.whole);
	} else if (column.className) {
		cell.title = value;
	}
	return cell;
}

function makeRow(fn) {
	const row = element("tr", fn === table.chosen ? "chosen" : "",
		...COLUMNS.map(column => makeCell(fn, column)));
	row.dataset.index = fn.index;
	row.tabIndex = 0;
	row.onclick = () => choose(fn);
	row.onkeydown = event => event.key === "Enter" ? choose(fn) : undefined;
	return row;
}

/* Functions without a whole call have no durations, and come last either way. */
function sortedFunctions() {
	const {key, className, format} = table.column;
	const order = className ? (a, b) => format(a).localeCompare(format(b)) : (a, b) => a - b;
	return report.functions.filter(fn => fn.matches).sort((a, b) =>
		(key in b) - (key in a) || (table.isAscending ? 1 : -1) * order(a[key], b[key]) || 0);
}

function showRows(limit) {
	const functions = sortedFunctions();
	const rows = functions.slice(0, limit).map(makeRow);
	table.limit = limit;
	byId("functions").tBodies[0].replaceChildren(...rows);
	byId("more").hidden = functions.length <= limit;
	byId("shown").value = `${count(rows.length)} of ${count(report.functions.length)}, ` +
		`all threads${report.timed ? "" : "; lengths of calls are in instructions"}`;
}

function sortBy(column) {
	table.isAscending = column === table.column ? !table.isAscending : Boolean(column.className);
	table.column = column;
	COLUMNS.forEach(other => other.header.removeAttribute("aria-sort"));
	column.header.setAttribute("aria-sort", table.isAscending ? "ascending" : "descending");
	byId("scroller").scrollTop = 0;
	showRows(ROWS_AT_ONCE);
}

function showHeaders() {
	for (const column of COLUMNS) {
		column.header = element("th", column.className && "text", element("button", "", column.title));
		column.header.dataset.key = column.key;
		column.header.onclick = () => sortBy(column);
		byId("functions").tHead.rows[0].append(column.header);
	}
}

/* Each bar is [lowest, highest, calls]. One that holds a single call must still show. */
function makeHistogram(fn) {
	const most = Math.max(...fn.histogram.map(bar => bar[2]));
	const bars = fn.histogram.map(([low, high, calls]) => {
		const bar = element("div");
		bar.style.setProperty("--height", calls ? `max(3px, ${100 * calls / most}%)` : "0px");
		bar.title = `${duration(low)} to ${duration(high)}: ${counted(calls, "call")}`;
		return bar;
	});
	const labels = [duration(fn.least), `${report.timed ? "duration" : "instructions"}, log scale`,
		duration(fn.longest)];
	return [element("p", "quiet", `median ${duration(fn.median)}, p99 ${duration(fn.p99)}`),
		element("div", "histogram", ...bars),
		element("div", "caption", ...labels.map(label => element("span", "", label)))];
}

function makeSlowest(fn) {
	const rows = fn.slowest.map(call => element("tr", "",
		element("td", "", duration(call.duration)),
		element("td", "", String(call.tid)),
		element("td", "text call", call.option || ""),
		element("td", "text window", report.windows ? `--time ${call.window}` : count(call.endedAt))));
	const place = report.windows ? "Its window" : "Ended at the thread's instruction";
	return element("table", "", element("tr", "", element("th", "", "Slowest"),
		element("th", "", "Thread"), element("th", "text", "To see it"),
		element("th", "text", place)), ...rows);
}

function choose(fn) {
	table.chosen = fn;
	for (const row of byId("functions").tBodies[0].rows)
		row.classList.toggle("chosen", Number(row.dataset.index) === fn.index);
	const facts = [baseName(fn.binary), counted(fn.calls, "call")];
	byId("detail").replaceChildren(element("h3", "", fn.name), element("p", "quiet", facts.join(", ")),
		...fn.histogram ? [...makeHistogram(fn), makeSlowest(fn)] :
			[element("p", "notice", "No call of it was seen from start to end.")]);
}

function handleKey(event) {
	if (event.target === byId("search"))
		return;
	if (event.key === "Escape")
		flame.zoom(flame.nodes[0]);
	if (event.key === "/") {
		event.preventDefault();
		byId("search").focus();
	}
}

function setUpControls() {
	byId("thread").append(new Option("All threads", "all"));
	report.threads.forEach((thread, index) => byId("thread").append(new Option(threadName(thread), index)));
	if (!report.timed)
		byId("weight").options[0].remove();
	if (report.cycles)
		byId("weight").options[0].text = "By cycles";
	byId("thread").onchange = showThread;
	byId("weight").onchange = () => showFlame(flame.nodes);
	byId("reset").onclick = () => flame.zoom(flame.nodes[0]);
	byId("search").oninput = search;
	byId("more").onclick = () => showRows(table.limit + 5 * ROWS_AT_ONCE);
	addEventListener("keydown", handleKey);
}

function start() {
	const binaries = prepareNames();
	report.functions.forEach(fn => fn.matches = true);
	showSummary();
	showNotices();
	showLegend(binaries);
	setUpControls();
	showHeaders();
	sortBy(COLUMNS.find(column => column.key.startsWith("self")));
	showThread();
	if (report.functions.length)
		choose(sortedFunctions()[0]);
	matchMedia("(prefers-color-scheme: dark)").onchange = () => {
		showLegend(binaries);
		flame.draw();
	};
}

start();
