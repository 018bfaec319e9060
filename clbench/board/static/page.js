// Puts a board's page together.

const pages = [
  ...DATA.boards,
  ...DATA.scenarios
    .filter(({ name, reported }) => reported.length && !DATA.boards.some((board) => board.plugin === name))
    .map(({ name }) => ({ id: name, name, title: name, plugin: name, rows: [] })),
];

function filters(board, view, update) {
  const options = (values) => [...new Set(values)].sort().map((value) => [value, value]);
  const menu = (key, text, choices) => el("label", null, `${text} `, select(key, choices, view[key], (value) => update({ [key]: value })));
  const box = (key, text, title) => el("label", { title },
    el("input", { type: "checkbox", id: key, checked: view.only.includes(key) && "", onchange: () => update({ only: toggled(view.only, key) }) }), ` ${text}`);
  return el("div", { class: "filters" },
    menu("backbone", "Backbone", [...options(board.rows.map((row) => row.backbone)), ["", "all, mixed"]]),
    menu("hardware", "Times on", options(board.rows.flatMap((row) => row.seconds.map(([kind]) => kind)))),
    board.rows.some((row) => row.own) && box("own", "Only my rows"),
    box("free", "Exemplar-free"),
    DATA.limits.map(([title, description], i) => box(`limits-${i}`, title, description)));
}

// Times get no front, since machines with the same name differ.
const costsOf = (view) => ({
  flops: { value: (row) => row.flops, title: "FLOPs of training, without frozen features", text: flops, hasFront: true },
  time: { value: (row) => timesOn(row, view.hardware)[1], title: "Training time, without frozen features", text: time, hasFront: false },
  bytes: { value: (row) => row.bytes, title: "Retained state", text: bytes, hasFront: true },
});

function measured(board, view) {
  const [table, heatMenu, comparison] = [el("div"), el("span"), el("div", { id: "comparison" })];
  const plots = Object.fromEntries(["curves", "heat", "cost", "bytes"].map((name) => [name, el("div", { id: `plot-${name}` })]));

  async function showHeat(row) {
    const request = (plots.heat.request = {});
    const runs = row && (await runsOf(row));
    if (request === plots.heat.request) drawHeat(plots.heat, board, runs);
  }

  function draw(keys) {
    const changed = (...some) => some.some((key) => keys.includes(key));
    const rows = board.rows.filter((row) => passes(row, view));
    const focus = document.activeElement?.dataset.focus;
    table.replaceChildren(ranking(board, rows, view, update));
    if (focus) table.querySelector(`[data-focus="${CSS.escape(focus)}"]`)?.focus({ preventScroll: true });
    if (changed("pick")) drawComparison(comparison, board, view.pick.map((id) => board.rows.find((row) => row.id === id)));
    const heated = rows.find((row) => row.id === view.heat) ?? rows.find((row) => row.role === "method") ?? rows[0];
    if (changed("backbone", "only")) {
      heatMenu.replaceChildren(select("heat-row", rows.map((row) => [row.id, rowTitle(row)]), heated?.id, (heat) => update({ heat })));
      drawCurves(plots.curves, board, rows);
      drawCost(plots.bytes, board, rows, costsOf(view).bytes);
    }
    if (changed("backbone", "only", "heat")) showHeat(heated);
    if (changed("backbone", "only", "hardware", "cost")) drawCost(plots.cost, board, rows, costsOf(view)[view.cost === "flops" ? "flops" : "time"]);
  }

  function update(change) {
    writeView(board, Object.assign(view, change));
    draw(Object.keys(change));
  }

  const figure = (name, part, heading, ...about) => card(heading, soft(...about), plots[name], savingFigure(board, part, plots[name]));
  const costMenu = select("cost", [["flops", "FLOPs"], ["time", "Time"]], view.cost, (cost) => update({ cost }));
  return {
    start: () => draw(Object.keys(view)),
    parts: [
      el("section", { class: "card" }, filters(board, view, update), table),
      card("Is one row better than another?", comparison),
      el("div", { class: "grid" },
        figure("curves", "curves", "Over the tasks", `The best ${CURVES} methods, with 95% intervals. Dashed lines are trivial baselines and upper bounds.`),
        figure("heat", "heat map", `${metricTitle(board, board.byClass ?? "scores")} by class and task`, heatMenu, " Brackets hold the number of evaluation samples."),
        figure("cost", "training costs", "Quality against the cost of training", costMenu, " Earlier runs have no FLOPs. Times are those on the hardware chosen above."),
        figure("bytes", "state sizes", "Quality against retained state", "The frozen backbone is not counted. The line is the Pareto front, and diamonds are trivial baselines and upper bounds.")),
      published(board),
      support(board),
      glossary(board),
    ],
  };
}

function boardPage(board, choices) {
  const scenario = DATA.scenarios.find(({ name }) => name === board.plugin);
  const live = board.rows.length ? measured(board, readView(board, choices)) : null;
  const submitted = DATA.boards.some((other) => other.plugin === board.plugin && other.rows.some((row) => row.submitted));
  const headline = live && board.metrics[board.columns[0]];
  const parts = [
    el("h1", null, board.name),
    scenario && el("p", null, scenario.summary),
    live && soft([`${board.tasks.length} tasks`, `${board.samples.toLocaleString("en")} training samples`, `version ${board.version}`, ...board.settings, `data ${board.fingerprint}`].join(" · ")),
    board.notes?.length > 0 && notice(board.notes.map((note) => el("p", { class: "data" }, note))),
    headline?.meaning && el("p", null, el("strong", null, `${capital(headline.title)}: `), headline.meaning),
    headline?.higher === null && notice(`No row is ranked, because the scenario does not say whether a higher ${board.columns[0]} is better.`),
    scenario?.reported.length > 0 && !submitted && howToSubmit(board.plugin),
    live?.parts,
    scenario?.reported.length > 0 && reported(scenario.reported),
  ];
  return { parts, start: live?.start };
}

function show() {
  const [name, choices] = address();
  const own = pages.find((page) => page.rows.some((row) => row.own));
  const board = name ? pages.find((page) => page.id === name) ?? pages.find((page) => page.name === name) : own ?? pages[0];
  tabs.forEach((tab, index) => (pages[index] === board ? tab.setAttribute("aria-current", "page") : tab.removeAttribute("aria-current")));
  document.querySelectorAll(".js-plotly-plot").forEach((old) => Plotly.purge(old));
  const { parts, start } = board ? boardPage(board, choices) : {};
  document.getElementById("page").replaceChildren(el("div", null,
    !DATA.boards.length && notice(el("h2", null, "No results yet"), el("pre", null, "clbench run --scenario digits --strategy aef-ocl --seed 0 --seed 1 --seed 2\nclbench leaderboard")),
    name && !board && notice(el("h2", null, "There is no such board here"), `The link names ${name}. Choose a board above.`),
    parts, problems(board)));
  start?.();
}

const tabs = pages.map((page) => el("a", { href: `#${page.id}` }, page.title));
document.getElementById("boards").append(...tabs);
addEventListener("hashchange", show);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
show();
