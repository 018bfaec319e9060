// Puts a board's page together.

const RARE = 100;
const published = (name) => DATA.published.find((scenario) => scenario.name === name);
const pages = [
  ...DATA.boards,
  ...DATA.published
    .filter(({ name, reported }) => reported.length && !DATA.boards.some((board) => board.plugin === name))
    .map(({ name }) => ({ id: name, name, plugin: name, rows: [] })),
];

function howToSubmit(name) {
  const run = `clbench run --scenario ${name} --strategy STRATEGY --seed 0 --seed 1 --seed 2`;
  return el("section", { class: "card notice" },
    el("h2", null, "Nobody has submitted a measured run yet"),
    el("p", null, "To be the first, run this in a clone of clbench, and open a pull request with the new files in leaderboards/."),
    el("pre", null, `clbench data fetch ${name}\n${run}\nclbench submit --scenario ${name}`));
}

function reported(sources) {
  return el("div", { class: "grid reported", id: "reported" }, sources.map((source) =>
    card("Reported, not measured here",
      soft(source.citation),
      plainTable(["Method", source.metric], Object.entries(source.scores).map(([method, value]) => [method, value.toFixed(2)])),
      source.caveat && soft(source.caveat))));
}

function support(board) {
  const tag = ([name, n]) => el("span", { class: n < RARE ? "tag rare" : "tag" }, `${name}: ${n}`);
  const known = board.support.filter(([, n]) => n != null);
  if (!known.length) return null;
  const [name, least] = known.reduce((a, b) => (b[1] < a[1] ? b : a));
  return card("Evaluation samples per class",
    soft(`Every seed is scored on the same samples, so its interval hides their noise. In the rarest class, ${name}, one sample is worth ${(100 / least).toFixed(1)} points.`),
    el("div", { class: "tags", id: "support" }, known.map(tag)));
}

function measured(board, view) {
  const table = el("div");
  const targets = Object.fromEntries(["curves", "heat", "time", "bytes"].map((name) => [name, el("div", { id: `plot-${name}` })]));
  const heatMenu = el("span");
  const passing = () => board.rows.filter((row) =>
    (!view.backbone || row.backbone === view.backbone) && (!view.free || row.exemplars === 0) && row.within.every((keeps, i) => keeps || !view[`limits-${i}`]));
  const update = (change) => {
    Object.assign(view, change);
    const rows = passing();
    const heated = rows.find((row) => row.id === view.heat) ?? rows.find((row) => row.role === "method") ?? rows[0];
    drawTable(table, board, rows, view);
    const showHeat = (id) => drawHeat(targets.heat, board, rows.find((row) => row.id === (view.heat = id)));
    heatMenu.replaceChildren(select("heat-row", rows.map((row) => [row.id, rowTitle(row)]), heated?.id, showHeat));
    drawCurves(targets.curves, board, rows);
    drawHeat(targets.heat, board, heated);
    const seconds = (row) => row.seconds.find(([kind]) => kind === view.hardware)?.[1];
    drawCost(targets.time, board, rows, seconds, "Wall-clock seconds", time, String);
    drawCost(targets.bytes, board, rows, (row) => row.bytes, "Retained state", bytes, bytes);
  };
  const box = (key, text, title) =>
    el("label", { title }, el("input", { type: "checkbox", id: key, checked: view[key] && "", onchange: (event) => update({ [key]: event.target.checked }) }), ` ${text}`);
  const options = (values) => [...new Set(values)].map((value) => [value, value]);
  const kinds = options(board.rows.flatMap((row) => row.seconds.map(([kind]) => kind)));
  view.hardware ??= kinds[0][0];
  const front = "The line is the Pareto front of the ranked rows. Diamonds are floors and upper bounds.";
  return {
    update,
    parts: [
      el("section", { class: "card" },
        el("div", { class: "filters" },
          el("label", null, "Backbone ", select("backbone", [["", "any"], ...options(board.rows.map((row) => row.backbone).sort())], view.backbone, (backbone) => update({ backbone }))),
          el("label", null, "Times on ", select("hardware", kinds, view.hardware, (hardware) => update({ hardware }))),
          box("free", "Exemplar-free"),
          DATA.limits.map(([title, description], i) => box(`limits-${i}`, title, description))),
        table),
      el("div", { class: "grid" },
        card("Over the tasks", soft(`The best ${CURVES} methods, with 95% intervals. Dashed: floors and upper bounds.`), targets.curves),
        card(`${metricTitle(board, board.byClass ?? "scores")} by class and task`, soft(heatMenu, " Evaluation samples in brackets."), targets.heat),
        card("Quality against time", soft(`On the hardware chosen above. ${front}`), targets.time),
        card("Quality against retained state", soft(`Without the frozen backbone; rows that retain nothing are left out. ${front}`), targets.bytes)),
      support(board),
    ],
  };
}

function problems() {
  const lines = [
    ...DATA.failures.map((f) => `${f.strategy} on ${f.scenario}, seed ${f.seed}, failed: ${f.error}`),
    ...DATA.ignored.map(([file, reason]) => `${file} was left out: ${reason}`),
  ];
  return lines.length > 0 && el("div", { id: "problems" },
    card("Runs without a score", soft("None of these counts towards any row."), lines.map((line) => el("p", null, line))));
}

const views = new Map();

function firstOrder(board) {
  const higher = board.metrics?.[board.columns[0]]?.higher;
  return higher == null ? { sort: "name", descending: false } : { sort: board.columns[0], descending: higher };
}

function show() {
  const board = pages.find((page) => `#${page.id}` === location.hash) ?? pages[0];
  const tab = (page) => {
    const twin = pages.some((other) => other !== page && other.name === page.name);
    return el("a", { href: `#${page.id}`, "aria-current": page === board && "page" }, twin ? `${page.name} · ${page.id.slice(0, 6)}` : page.name);
  };
  document.getElementById("boards").replaceChildren(...pages.map(tab));
  document.querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));

  const parts = [!DATA.boards.length && el("section", { class: "card notice" },
    el("h2", null, "No results yet"), el("pre", null, "clbench run --scenario digits --strategy aef-ocl --seed 0 --seed 1 --seed 2\nclbench leaderboard"))];
  let live = null;
  if (board) {
    const scenario = published(board.plugin);
    if (!views.has(board.id)) views.set(board.id, { ...firstOrder(board), limit: PAGE_ROWS, open: new Set(), backbone: "" });
    live = board.rows.length ? measured(board, views.get(board.id)) : null;
    const submitted = DATA.boards.some((other) => other.plugin === board.plugin && other.rows.some((row) => row.submitted));
    parts.push(
      el("h1", null, board.name),
      scenario && el("p", null, scenario.summary),
      live && soft([`${board.tasks.length} tasks`, `${board.samples.toLocaleString("en")} training samples`, `version ${board.version}`, ...board.settings, `data ${board.fingerprint}`].join(" · ")),
      board.notes?.length > 0 && el("section", { class: "card notice" }, board.notes.map((note) => el("p", { class: "data" }, note))),
      live && board.metrics[board.columns[0]]?.higher === null && el("section", { class: "card notice" },
        `No row is ranked, because the scenario does not say whether a higher ${board.columns[0]} is better.`),
      scenario?.reported.length > 0 && !submitted && howToSubmit(board.plugin),
      ...(live?.parts ?? []),
      scenario?.reported.length > 0 && reported(scenario.reported));
  }
  document.getElementById("page").replaceChildren(el("div", null, parts, problems()));
  live?.update({});
}

addEventListener("hashchange", show);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
show();
