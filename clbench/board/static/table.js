// The ranking: sortable columns, and rows that open.

const PAGE_ROWS = 50;

function columnsOf(board, view) {
  const [headline] = board.columns;
  const seconds = (row) => row.seconds.find(([kind]) => kind === view.hardware)?.[1];
  const metric = (name, wideOnly) => ({
    id: name, title: name === board.curve && name !== headline ? `Final ${board.metrics[name].title}` : metricTitle(board, name), number: true, wideOnly, descending: board.metrics[name].higher !== false,
    value: (row) => row.final[name]?.[0], cell: (row) => interval(board, name, row.final[name]),
  });
  const plain = (id, title, value, text = String) => ({
    id, title, number: true, wideOnly: true, value, cell: (row) => (value(row) == null ? "–" : text(value(row))),
  });
  const status = (row) => (row.rescored ? "rescored" : row.submitted ? "submitted" : "local");
  return [
    { id: "rank", title: "Rank", value: (row) => row.rank && row.rank[0] + row.rank[1], cell: rankCell },
    { id: "name", title: "Strategy", value: rowTitle, cell: (row) => nameCell(row, view) },
    ...(headline ? [metric(headline, false), { id: "range", title: "", wideOnly: true, cell: rangeCell(board) }] : []),
    ...board.columns.slice(1).map((name) => metric(name, true)),
    { ...plain("seeds", "Seeds", (row) => row.runs.length), wideOnly: false },
    plain("time", "Time", seconds, time),
    plain("state", "State", (row) => row.bytes, bytes),
    plain("samples", "Stored samples", (row) => row.exemplars ?? Infinity, (n) => (n === Infinity ? "all" : `${n}`)),
    plain("parameters", "Params", (row) => row.parameters, count),
    plain("passes", "Extra passes", (row) => row.extraPasses),
    { id: "backbone", title: "Backbone", wideOnly: true, value: (row) => row.backbone, cell: (row) => el("span", { title: row.backbone }, row.backbone) },
    { id: "status", title: "Checked", wideOnly: true, value: status, cell: (row) => el("span", { class: `tag ${status(row)}` }, status(row)) },
  ];
}

function rankCell(row) {
  if (row.rank) return row.standing.replace("-", "–");
  return el("span", { class: row.role === "method" ? "tag" : "tag role" }, row.standing);
}

function nameCell(row, view) {
  const about = [row.variant, ...row.labels].filter(Boolean).join(" · ");
  return [el("button", { "aria-expanded": String(view.open.has(row.id)) }, row.strategy), about && el("div", { class: "soft" }, about)];
}

function rangeCell(board) {
  const estimates = board.rows.map((row) => row.final[board.columns[0]]).filter(Boolean);
  const low = Math.min(...estimates.map(([mean, margin]) => mean - margin));
  const high = Math.max(...estimates.map(([mean, margin]) => mean + margin));
  const at = (value) => (100 * (value - low)) / (high - low || 1);
  return (row) => {
    const [mean, margin] = row.final[board.columns[0]] ?? [];
    if (mean == null) return "";
    const bar = el("span", { style: `left:${at(mean - margin)}%;width:${at(low + 2 * margin)}%` });
    return el("div", { class: "range", "aria-hidden": "true" }, bar, el("i", { style: `left:${at(mean)}%` }));
  };
}

function details(board, row, columns) {
  const part = (heading, ...children) => el("section", null, el("h3", null, heading), ...children);
  const [headline] = board.columns;
  const runs = row.runs.map(([seed, id, value, seconds]) => [seed, score(board, headline, value), time(seconds), el("code", null, id)]);
  const finals = Object.entries(row.final).map(([name, estimate]) => [metricTitle(board, name), interval(board, name, estimate)]);
  const costs = columns.filter((c) => c.wideOnly && c.value && !board.columns.includes(c.id)).map((c) => [c.title, c.cell(row)]);
  return el("div", { class: "body" },
    part("After the last task", plainTable([], finals), el("div", { class: "narrow-only" }, plainTable([], costs))),
    part("Seeds", plainTable(["Seed", metricTitle(board, headline ?? ""), "Time", "Run"], runs)),
    part(`Settings of ${row.strategy}, version ${row.version}`, el("pre", null, row.settings.join("\n") || "none")),
    part("Environment", row.environment.map((line) => el("p", null, line)), soft(`Row ${row.id}`)),
    el("section", { class: "wide" }, el("h3", null, "To reproduce"), el("pre", { class: "command" }, row.command)));
}

function sorted(rows, column, descending) {
  const order = (a, b) => (typeof a === "string" ? a.localeCompare(b) : (a > b) - (a < b));
  return rows
    .map((row) => [column.value(row), row])
    .sort(([a], [b]) => (a == null) - (b == null) || (a == null ? 0 : descending ? order(b, a) : order(a, b)))
    .map(([, row]) => row);
}

function drawTable(target, board, rows, view) {
  const columns = columnsOf(board, view);
  const redraw = (focus) => {
    drawTable(target, board, rows, view);
    target.querySelector(focus)?.focus({ preventScroll: true });
  };
  const classes = (c) => [c.id in board.metrics ? "" : c.id, c.number ? "number" : "", c.wideOnly ? "wide-only" : ""].join(" ");
  const head = columns.map((column, index) => {
    const active = column.id === view.sort;
    const onclick = () => {
      Object.assign(view, { sort: column.id, descending: active ? !view.descending : Boolean(column.descending) });
      redraw(`th:nth-child(${index + 1}) button`);
    };
    const direction = active && (view.descending ? "descending" : "ascending");
    return el("th", { class: classes(column), "aria-sort": direction }, column.value && el("button", { onclick }, column.title));
  });
  const by = columns.find((column) => column.id === view.sort);
  const body = (by ? sorted(rows, by, view.descending) : rows).slice(0, view.limit).flatMap((row) => {
    const onclick = () => {
      if (!view.open.delete(row.id)) view.open.add(row.id);
      redraw(`[data-row="${row.id}"] button`);
    };
    const cells = columns.map((column) => el("td", { class: classes(column) }, column.cell(row)));
    const line = el("tr", { class: row.role === "method" ? "row" : "row reference", "data-row": row.id, onclick }, cells);
    if (!view.open.has(row.id)) return [line];
    return [line, el("tr", { class: "details" }, el("td", { colspan: columns.length }, details(board, row, columns)))];
  });
  const showMore = () => {
    view.limit += 2 * PAGE_ROWS;
    redraw(".more");
  };
  target.replaceChildren(el("div", null,
    el("div", { class: "scroll" }, el("table", { id: "ranking" }, el("thead", null, el("tr", null, head)), el("tbody", null, body))),
    !rows.length && soft("No row passes these filters."),
    rows.length > view.limit && el("button", { class: "more", onclick: showMore }, `Show more of the ${rows.length} rows`)));
}
