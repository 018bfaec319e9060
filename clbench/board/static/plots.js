// The four plots. Plotly reads a subset of HTML in its labels, so every name is escaped.

const CURVES = 8;
const LABELLED_POINTS = 8;
const PALETTE = ["#3b76e8", "#e8833a", "#2ba573", "#d6528b", "#9270db", "#c2a019", "#2fa9c4", "#d9504a"];

const escaped = (text) => text.replace(/[&<>]/g, (sign) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[sign]);
const short = (text, most = 30) => escaped(text.length > most ? `${text.slice(0, most - 1)}…` : text);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function plot(target, traces, x, y, more) {
  const axis = (own) => ({ gridcolor: colour("line"), zeroline: false, automargin: true, fixedrange: true, ...own, title: { text: escaped(own.title), standoff: 8 } });
  const layout = {
    height: 360, margin: { l: 10, r: 10, t: 12, b: 10 }, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: "system-ui, sans-serif", size: 12, color: colour("soft") },
    xaxis: axis(x), yaxis: axis(y), showlegend: false, hovermode: "closest", dragmode: false, ...more,
  };
  Plotly.react(target, traces, layout, { displayModeBar: false, responsive: true });
}

const taskAxis = (board) => ({ title: "After task", dtick: Math.ceil(board.tasks.length / 12), tick0: 1, showgrid: false });
const scoreAxis = (board, name) => ({ title: metricTitle(board, name) + (scaleOf(board, name) > 1 ? " (%)" : "") });

function drawCurves(target, board, rows) {
  const shown = [...rows.filter((row) => row.role === "method").slice(0, CURVES), ...rows.filter((row) => row.role !== "method").slice(0, 4)];
  const scale = scaleOf(board, board.curve);
  const x = board.tasks.map((_, index) => index + 1);
  let references = 0;
  const traces = shown.flatMap((row, index) => {
    const at = (side) => row.curve.map((point) => point && scale * (point[0] + side * (point[1] ?? 0)));
    const method = row.role === "method";
    const line = method ? { color: PALETTE[index], width: 2 } : { color: colour("soft"), width: 1.5, dash: ["dash", "dot", "dashdot", "longdash"][references++] };
    const band = { x: [...x, ...x.toReversed()], y: [...at(1), ...at(-1).reverse()], fill: "toself", fillcolor: `${PALETTE[index]}1f`, mode: "none", hoverinfo: "skip", showlegend: false, legendgroup: row.id };
    const mean = { x, y: at(0), name: short(rowTitle(row)), mode: method ? "lines+markers" : "lines", marker: { size: 5 }, line, legendgroup: row.id, hoverlabel: { namelength: -1 }, yhoverformat: ".2f" };
    return method ? [band, mean] : [mean];
  });
  plot(target, traces, taskAxis(board), scoreAxis(board, board.curve), { showlegend: true, legend: { orientation: "h", y: 1.02, yanchor: "bottom", tracegroupgap: 0 } });
}

function drawHeat(target, board, row) {
  const scale = scaleOf(board, board.byClass);
  const lines = board.support.map((_, index) => index);
  const names = board.support.map(([name, support]) => `${short(name, 18)}${support == null ? "" : ` (${support})`}`);
  const few = lines.length <= 20;
  const traces = !row ? [] : [{
    type: "heatmap", x: board.tasks.map((_, index) => index + 1), y: lines, z: row.heat.map((line) => line.map((v) => (v == null ? null : scale * v))),
    text: names.map((name) => board.tasks.map(() => name)), hovertemplate: "%{text}, task %{x}: %{z:.2f}<extra></extra>",
    texttemplate: few ? "%{z:.0f}" : "", colorscale: [[0, "#f1f5fd"], [0.5, "#8fb2f2"], [1, "#173f9c"]],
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

function drawCost(target, board, rows, cost, title, text, tick) {
  const [headline] = board.columns;
  const scale = scaleOf(board, headline);
  const points = rows
    .filter((row) => row.final[headline] && cost(row) > 0)
    .map((row) => ({ row, x: cost(row), y: scale * row.final[headline][0], margin: scale * row.final[headline][1] }));
  const front = paretoFront(points.filter(({ row }) => row.rank), board.metrics[headline]?.higher ? 1 : -1);
  const trace = (own, more) => ({
    x: own.map((p) => p.x), y: own.map((p) => p.y), mode: "markers", hoverinfo: "text", cliponaxis: false,
    hovertext: own.map((p) => `${escaped(rowTitle(p.row))}<br>${p.y.toFixed(2)}, ${text(p.x)}`),
    error_y: { array: own.map((p) => p.margin), visible: own.length < 100, width: 0, thickness: 1, color: colour("soft") }, ...more,
  });
  const rest = points.filter((point) => !front.includes(point));
  const traces = [
    trace(rest, { marker: { size: 8, color: colour("soft"), opacity: 0.7, symbol: rest.map(({ row }) => (row.role !== "method" ? "diamond-open" : row.rank ? "circle" : "circle-open")) } }),
    trace(front, { name: "Pareto front", mode: "lines+markers", line: { shape: "hv", width: 1.5, color: colour("accent") }, marker: { size: 9, color: colour("accent") } }),
  ];
  const labelled = front.slice(-LABELLED_POINTS);
  const annotations = labelled.map((p, index) => {
    const side = (labelled.length - index) % 2 ? 1 : -1; // neighbours' names go to opposite corners
    const place = { xanchor: side > 0 ? "right" : "left", xshift: -5 * side, yshift: 10 * side };
    return { x: Math.log10(p.x), y: p.y, text: short(p.row.strategy, 16), showarrow: false, font: { color: colour("text") }, ...place };
  });
  const tickvals = logTicks(points.map((p) => p.x));
  plot(target, traces, { type: "log", title, tickvals, ticktext: tickvals.map(tick) }, scoreAxis(board, headline), { annotations });
}

function logTicks(values) {
  if (!values.length) return [];
  const [low, high] = [Math.min(...values), Math.max(...values)].map(Math.log10);
  const steps = high - low < 1.2 ? [1, 2, 5] : high - low < 2.5 ? [1, 3] : [1];
  const decades = Array.from({ length: Math.ceil(high) - Math.floor(low) + 3 }, (_, i) => 10 ** (Math.floor(low) - 1 + i));
  return decades.flatMap((decade) => steps.map((step) => Number((step * decade).toPrecision(1))));
}
