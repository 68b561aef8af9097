// A step chart, drawn at the size that it is shown at so that its labels stay whole and legible.

const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// In pixels: `top` and `bottom` are margins, `letter` is the width of a label's character, and
// `tail` is the room for the latest value. A line with over `mostDots` points gets no dots.
const CHART = {height: 220, top: 12, bottom: 26, letter: 7.5, tail: 14, mostDots: 80};

// A series has `points`, each with a `time` and a `value` that is null while there was none. Its last
// value was last read at `end`, where its line stops unless it `isCurrent`. `style` is a CSS class.
function stepChart(series, description) {
  const plot = html("div.plot");
  new ResizeObserver(([{contentRect: {width}}]) => {
    if (width) plot.replaceChildren(drawSteps(series, width, description));
  }).observe(plot);
  return plot;
}

function extremes(points) {
  const known = points.filter(point => point.value !== null).toSorted((a, b) => a.value - b.value);
  return [known[0].value, known.at(-1).value];
}

function drawSteps(series, width, description) {
  const [low, high] = extremes(series.flatMap(each => each.points)), floor = CHART.height - CHART.bottom;
  const y = value => floor - 16 - (high - low ? (value - low) / (high - low) : 0.5) * (floor - 16 - CHART.top);
  // The values that get a grid line and a label, the most important first. One is skipped if its
  // label would come within 16 pixels of another.
  const levels = [];
  for (const value of [high, low, ...series.map(each => each.points.at(-1).value), series[0].points[0].value]) {
    if (value !== null && levels.every(other => Math.abs(y(other) - y(value)) > 16)) levels.push(value);
  }
  const left = Math.max(...levels.map(value => grouped(value).length)) * CHART.letter + 10;
  const start = Math.min(...series.map(each => each.points[0].time));
  const span = Math.max(...series.map(each => Math.max(each.end, each.points.at(-1).time))) - start;
  const x = time => left + (span ? (time - start) / span : 0) * (width - left - CHART.tail);
  return svg("svg", {role: "img", "aria-label": description},
    levels.map(value => [
      svg("path", {class: "grid", d: `M${left} ${y(value)}H${width}`}),
      svg("text", {x: left - 10, y: y(value) + 4, "text-anchor": "end"}, grouped(value)),
    ]),
    series.toReversed().map(each => drawSeries(each, x, y, each.isCurrent ? width : x(each.end), floor)),
    timeLabels(start, span, x, width - left));
}

// `x` and `y` turn a time and a value into pixels. `last` is the x at which the line ends, and
// `floor` the y of the chart's base. A null value leaves a gap. Only a series with no `style`,
// which is alone in its chart, has the area below it filled.
function drawSeries({points, style = ""}, x, y, last, floor) {
  let line = "", area = "";
  points.forEach(({time, value}, at) => {
    if (value === null) return;
    const next = points[at + 1], right = next ? x(next.time) : Math.max(last, x(time));
    const opens = !at || points[at - 1].value === null, step = `V${y(value)}H${right}`;
    line += (opens ? `M${x(time)} ${y(value)}` : "") + step;
    area += (opens ? `M${x(time)} ${floor}` : "") + step + (next && next.value !== null ? "" : `V${floor}Z`);
  });
  const dots = points.length > CHART.mostDots ? [] : points.filter(point => point.value !== null);
  return svg("g", {class: style},
    !style && svg("path", {class: "area", d: area}),
    svg("path", {class: "line", d: line}),
    dots.map(({time, value}) => svg("circle", {cx: x(time), cy: y(value), r: 3.5},
      svg("title", {}, `${grouped(value)} from ${when(time).textContent}`))));
}

// Spread up to six labels along the time axis, about 170 pixels or more apart. Times are in
// seconds.
function timeLabels(start, span, x, room) {
  const DAY = 86400, steps = span ? Math.max(1, Math.min(5, Math.floor(room / 170))) : 0, labels = [];
  for (let step = 0; step <= steps; step++) {
    const time = start + span * step / (steps || 1), {day, date, clock} = timeParts(time);
    const text = span < 6 * DAY ? `${day}, ${clock}` : span < 300 * DAY ? day : date;
    if (text === labels.at(-1)?.textContent) continue;
    const anchor = !step ? "start" : step < steps ? "middle" : "end";
    // Where long amounts leave no room for two labels, the first one starts under the amounts.
    const isCramped = !step && room < 2 * text.length * CHART.letter + 2 * CHART.tail;
    labels.push(svg("text", {x: isCramped ? 0 : x(time), y: CHART.height - 6, "text-anchor": anchor}, text));
  }
  return labels;
}
