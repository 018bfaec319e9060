// The four plots. Plotly reads a subset of HTML in its labels, so every name is escaped.

const CURVES = 8;
const NAMED_POINTS = 8;
const PALETTE = ["#3b76e8", "#e8833a", "#2ba573", "#d6528b", "#9270db", "#c2a019", "#2fa9c4", "#d9504a"];

const escaped = (text) => text.replace(/[&<>]/g, (sign) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[sign]);
const short = (text, most = 30) => escaped(text.length > most ? `${text.slice(0, most - 1)}…` : text);
const plotTitle = (row) => short(rowTitle(row) + (row.remark && row.submitted ? " (submitted)" : ""), 48);
const LEGEND = { showlegend: true, legend: { orientation: "h", y: 1.02, yanchor: "bottom", tracegroupgap: 0 } };
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function plot(target, traces, x, y, more) {
  const axis = (own) => ({ gridcolor: colour("line"), zeroline: false, automargin: true, fixedrange: true, ...own, title: { text: escaped(own.title), standoff: 8 } });
  const layout = {
    height: 400, margin: { l: 10, r: 10, t: 12, b: 10 }, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, sans-serif", size: 12, color: colour("soft") },
    xaxis: axis(x), yaxis: axis(y), showlegend: false, hovermode: "closest", dragmode: false, ...more,
  };
  Plotly.react(target, traces, layout, { displayModeBar: false, responsive: true });
}

function taskAxis(board) {
  const ticks = board.tasks.map((_, index) => index + 1).filter((task) => (task - 1) % Math.ceil(board.tasks.length / 12) === 0);
  return { title: "After task", tickvals: ticks, ticktext: ticks.map((task) => short(board.tasks[task - 1].replace(/^task /, ""), 14)), showgrid: false };
}

const scoreAxis = (board, name) => ({ title: metricTitle(board, name) + (scaleOf(board, name) > 1 ? " (%)" : "") });

function drawCurves(target, board, rows) {
  const shown = [...rows.filter((row) => row.role === "method").slice(0, CURVES), ...rows.filter((row) => row.role !== "method").slice(0, 4)];
  const scale = scaleOf(board, board.curve);
  const most = scale > 1 ? 100 : Infinity;  // the interval of a few seeds can reach past 100%
  const first = shown.some((row) => row.curve[0]) ? 0 : 1;  // a pretrained start is task 0
  const x = [0, ...board.tasks].map((_, task) => task).slice(first);
  let references = 0;
  const traces = shown.flatMap((row, index) => {
    const at = (side) => row.curve.slice(first).map((point) => point && Math.min(most, scale * (point[0] + side * (point[1] ?? 0))));
    const method = row.role === "method";
    const line = method ? { color: PALETTE[index], width: 2 } : { color: colour("soft"), width: 1.5, dash: ["dash", "dot", "dashdot", "longdash"][references++] };
    const band = { x: [...x, ...x.toReversed()], y: [...at(1), ...at(-1).reverse()], fill: "toself", fillcolor: `${PALETTE[index]}1f`, mode: "none", hoverinfo: "skip", showlegend: false, legendgroup: row.id };
    const mean = { x, y: at(0), name: plotTitle(row), mode: method ? "lines+markers" : "lines", marker: { size: 5 }, line, legendgroup: row.id, hoverlabel: { namelength: -1 }, yhoverformat: ".2f" };
    return method ? [band, mean] : [mean];
  });
  const axis = taskAxis(board);
  if (!first) Object.assign(axis, { tickvals: [0, ...axis.tickvals], ticktext: ["start", ...axis.ticktext] });
  plot(target, traces, axis, scoreAxis(board, board.curve), LEGEND);
}

// The mean over the seeds, by class and task.
function classScores(board, runs) {
  const cell = (key) => (runs.every((run) => key in run.values) ? mean(runs.map((run) => run.values[key])) : null);
  return board.support.map(([label]) => board.tasks.map((_, index) => cell(metricKey(index + 1, board.byClass, label))));
}

function drawHeat(target, board, runs) {
  const scale = scaleOf(board, board.byClass);
  const lines = board.support.map((_, index) => index);
  const names = board.support.map(([name, support]) => `${short(name, 18)}${support == null ? "" : ` (${support})`}`);
  const few = lines.length <= 20;
  const traces = !runs ? [] : [{
    type: "heatmap", x: board.tasks.map((_, index) => index + 1), y: lines, z: classScores(board, runs).map((line) => line.map((v) => (v == null ? null : scale * v))),
    text: names.map((name) => board.tasks.map(() => name)), hovertemplate: "%{text}, task %{x}: %{z:.2f}<extra></extra>",
    texttemplate: few ? "%{z:.0f}" : "", textfont: { color: "#0b1220" }, colorscale: [[0, "#fdf6e3"], [0.5, "#bfe3c6"], [1, "#5fa8e8"]],
    ...(scale > 1 && { zmin: 0, zmax: 100 }), xgap: 2, ygap: few ? 2 : 0, showscale: !few, colorbar: { thickness: 10, outlinewidth: 0 },
  }];
  const every = (_, index) => index % Math.ceil(lines.length / 20) === 0;
  plot(target, traces, taskAxis(board), { title: "", tickvals: lines.filter(every), ticktext: names.filter(every), autorange: "reversed", showgrid: false });
}

function paretoFront(points, sign) {
  const front = [];
  for (const point of points.toSorted((a, b) => a.x - b.x || sign * (b.y - a.y))) {
    if (!front.length || sign * (point.y - front.at(-1).y) > 0) front.push(point);
  }
  return front;
}

// The best rows, and those on the front, have a colour and a place in the legend. Names at the points would overprint.
function drawCost(target, board, rows, { value, title, text, hasFront }) {
  const [headline] = board.columns;
  const scale = scaleOf(board, headline);
  const points = rows
    .filter((row) => row.final[headline] && value(row) > 0)
    .map((row) => ({ row, x: value(row), y: scale * row.final[headline][0], margin: scale * row.final[headline][1] }));
  const front = hasFront ? paretoFront(points.filter(({ row }) => row.ranked), board.metrics[headline]?.higher ? 1 : -1) : [];
  const named = [...new Set([...front.toReversed(), ...points.filter(({ row }) => row.role === "method")])].slice(0, NAMED_POINTS);
  const rest = points.filter((point) => !named.includes(point));
  const trace = (own, shade, more) => ({
    x: own.map((p) => p.x), y: own.map((p) => p.y), mode: "markers", hoverinfo: "text", cliponaxis: false,
    hovertext: own.map((p) => `${escaped(rowTitle(p.row))}<br>${p.y.toFixed(2)}, ${text(p.x)}`),
    marker: { size: 9, color: shade, symbol: own.map(({ row }) => (row.role !== "method" ? "diamond-open" : row.ranked ? "circle" : "circle-open")) },
    error_y: { array: own.map((p) => p.margin), visible: own.length < 100, width: 0, thickness: 1, color: shade }, ...more,
  });
  const line = { x: front.map((p) => p.x), y: front.map((p) => p.y), mode: "lines", line: { shape: "hv", width: 1.5, color: colour("soft") }, hoverinfo: "skip", showlegend: false };
  const traces = [line, trace(rest, colour("soft"), { opacity: 0.5, showlegend: false }), ...named.map((p, i) => trace([p], PALETTE[i], { name: plotTitle(p.row) }))];
  plot(target, traces, { title, ...logAxis(points.map((p) => p.x), text) }, scoreAxis(board, headline), LEGEND);
}

// It spans at least a factor of four, so that it always has numbers and never magnifies a trifle.
function logAxis(values, text) {
  const ends = values.length ? [Math.min(...values), Math.max(...values)].map(Math.log10) : [0, 0];
  const room = Math.max(0.15, (0.7 - (ends[1] - ends[0])) / 2);
  const [low, high] = [ends[0] - room, ends[1] + room];
  const steps = high - low < 1.6 ? [1, 2, 5] : high - low < 3 ? [1, 3] : [1];
  const decades = Array.from({ length: Math.ceil(high) - Math.floor(low) + 1 }, (_, i) => 10 ** (Math.floor(low) + i));
  const tickvals = decades.flatMap((decade) => steps.map((step) => Number((step * decade).toPrecision(1))));
  return { type: "log", range: [low, high], tickvals, ticktext: tickvals.map(text) };
}

function drawDifferences(target, board, metric, names, series) {
  const scale = scaleOf(board, metric);
  const traces = series.map(({ row, estimates }, index) => ({
    x: names.map((_, place) => place + (index - (series.length - 1) / 2) / (2 * series.length + 2)),
    y: estimates.map((estimate) => estimate && scale * estimate[0]), name: plotTitle(row), mode: "markers",
    marker: { size: names.length > 30 ? 4 : 8, color: PALETTE[index % PALETTE.length] },
    hovertext: names.map(escaped), hovertemplate: "%{hovertext}: %{y:.2f}<extra></extra>",
    error_y: { array: estimates.map((estimate) => scale * estimate?.[1]), width: 0, thickness: 1.5 },
  }));
  const tickvals = names.map((_, place) => place).filter((place) => place % Math.ceil(names.length / 20) === 0);
  const y = { title: `Difference in ${board.metrics[metric].title}`, zeroline: true, zerolinecolor: colour("soft"), rangemode: "tozero" };
  plot(target, traces, { title: "", tickvals, ticktext: tickvals.map((place) => short(names[place], 16)), showgrid: false }, y, { ...LEGEND, height: 320 });
}
