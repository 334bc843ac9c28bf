// Draws the report's charts from the data that report.py packed into the page.
const BLUE = "#1f5fbf", GREEN = "#16794c", RED = "#c0392b", AMBER = "#b26a00", GREY = "#8a94a3";
const FIRST_CANDLES = 150, MOST_CANDLES = 2000;

const stamp = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ");
const asText = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const running = (steps) => { let sum = 0; return steps.map((step) => (sum += step)); };
const line = ([times, y], name, style, more) =>
  ({ x: times.map(stamp), y, name, mode: "lines", line: { width: 1.5, ...style }, ...more });

async function unpack() {
  const bytes = Uint8Array.from(atob(document.getElementById("data").textContent), (c) => c.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function draw(where, traces, height, layout = {}) {
  const common = {
    height,
    margin: { l: 64, r: 12, t: 28, b: 40 },
    font: { family: "system-ui, sans-serif", color: "#1c2430" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
  };
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]] };
  return Plotly.react(where, traces, { ...common, ...layout }, config);
}

function drawEquity(data) {
  const [times, low, median, high] = data.random;
  const band = { fill: "tonexty", fillcolor: "rgba(138, 148, 163, 0.22)", hoverinfo: "skip" };
  const shapes = data.folds.map((x) =>
    ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color: GREY, width: 1, dash: "dot" } }));
  // Compounding over orders of magnitude would flatten every other curve.
  const values = [...data.equity[1], ...data.held[1], ...low];
  const wide = Math.min(...values) > 0 && Math.max(...values) > 20 * data.deposit;
  draw("equity", [
    line([times, low], "", { width: 0 }, { showlegend: false, hoverinfo: "skip" }),
    line([times, high], "90% of random traders", { width: 0 }, band),
    line([times, median], "Median random trader", { color: GREY }),
    line([[times[0], times.at(-1)], [data.deposit, data.deposit]], "Flat", { color: "#1c2430", width: 1, dash: "dash" }),
    line(data.held, "Buy and hold", { color: AMBER }),
    line(data.equity, "Strategy", { color: BLUE, width: 2 }),
  ], 400, { shapes, hovermode: "x unified", yaxis: { title: { text: data.currency }, type: wide ? "log" : "linear", tickformat: ",.0f" } });
  draw("drawdown", [line(data.drawdown, "Drawdown", { color: RED, width: 1 }, { fill: "tozeroy" })], 200,
    { yaxis: { ticksuffix: "%", rangemode: "tozero" } });
}

function drawPrices({ prices }) {
  const times = running(prices.time), opens = running(prices.open), deals = prices.deals;
  const price = (bar, above) => (opens[bar] + above) / 10 ** prices.digits;
  const [high, low, close] = prices.above_open.map((series) => series.map((above, bar) => price(bar, above)));
  const dealBars = running(deals.bar), stamps = times.map(stamp);
  const help = document.getElementById("prices-help");
  const advice = help.textContent + (prices.whole ? "" : " Only the latest bars and deals are drawn.");
  const chart = document.getElementById("prices"), overview = document.getElementById("overview");

  // Bars are placed by number, which leaves no gaps at weekends.
  function timeAxis(first, stop) {
    const tickvals = [1, 3, 5, 7, 9].map((tenth) => Math.floor(first + ((stop - first) * tenth) / 10));
    const ticktext = tickvals.map((bar) => stamps[bar].slice(0, stop - first > MOST_CANDLES ? 10 : 16));
    return { range: [first - 0.5, stop - 0.5], tickvals, ticktext, zeroline: false, rangeslider: { visible: false } };
  }

  function closes(first, stop) {
    const step = Math.ceil((stop - first) / MOST_CANDLES), x = [];
    for (let bar = first; bar < stop; bar += step) x.push(bar);
    return { x, y: x.map((bar) => close[bar]), mode: "lines", line: { color: GREY, width: 1 }, hoverinfo: "none", name: "Close" };
  }

  function markers(shown, name, symbol, color, chosen) {
    const mine = shown.filter(chosen);
    const describe = (k) => `${stamps[dealBars[k]]}: ${deals.buys[k] ? "buy" : "sell"} ${deals.lots[k]} lots`
      + (deals.closes[k] ? ` to close, ${deals.money[k].toFixed(2)}` : "");
    return {
      name, mode: "markers", marker: { symbol, color, size: 8 }, hoverinfo: "y+text", text: mine.map(describe),
      x: mine.map((k) => dealBars[k]), y: mine.map((k) => price(dealBars[k], deals.above_open[k])),
    };
  }

  function candles(first, stop) {
    const x = Array.from({ length: stop - first }, (_, k) => first + k);
    const shown = [...dealBars.keys()].filter((k) => dealBars[k] >= first && dealBars[k] < stop);
    return [
      {
        type: "candlestick", showlegend: false, name: "", x, text: stamps.slice(first, stop),
        open: x.map((bar) => price(bar, 0)), high: high.slice(first, stop), low: low.slice(first, stop), close: close.slice(first, stop),
        increasing: { line: { color: GREY, width: 1 }, fillcolor: "#fff" }, decreasing: { line: { color: GREY, width: 1 }, fillcolor: GREY },
      },
      markers(shown, "Buy", "triangle-up", BLUE, (k) => !deals.closes[k] && deals.buys[k]),
      markers(shown, "Sell", "triangle-down", AMBER, (k) => !deals.closes[k] && !deals.buys[k]),
      markers(shown, "Closed at a profit", "circle-open", GREEN, (k) => deals.closes[k] && deals.money[k] >= 0),
      markers(shown, "Closed at a loss", "x-thin-open", RED, (k) => deals.closes[k] && deals.money[k] < 0),
    ];
  }

  function show(from, to) {
    const first = Math.min(Math.max(Math.round(from), 0), times.length - 1);
    const stop = Math.max(Math.min(Math.round(to) + 1, times.length), first + 1);
    const near = stop - first <= MOST_CANDLES;
    help.textContent = advice + (near ? "" : ` Trades appear on up to ${MOST_CANDLES} bars.`);
    draw(chart, near ? candles(first, stop) : [closes(first, stop)], 420,
      { xaxis: timeAxis(first, stop), yaxis: { fixedrange: true, tickformat: `.${prices.digits}f` } });
    const marked = { type: "rect", x0: first, x1: stop, yref: "paper", y0: 0, y1: 1, fillcolor: BLUE, opacity: 0.25, line: { color: BLUE } };
    Plotly.react(overview, [closes(0, times.length)], {
      height: 100, margin: { l: 64, r: 12, t: 0, b: 24 }, dragmode: "select", selectdirection: "h", shapes: [marked],
      xaxis: timeAxis(0, times.length), yaxis: { visible: false, fixedrange: true },
    }, { responsive: true, displayModeBar: false });
  }

  const latest = dealBars.at(-1) ?? times.length - 1;
  show(latest - FIRST_CANDLES, Math.max(latest + 5, FIRST_CANDLES));
  overview.on("plotly_selected", (chosen) => chosen?.range && show(...chosen.range.x));
  chart.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change) show(change["xaxis.range[0]"], change["xaxis.range[1]"]);
    else if (change["xaxis.autorange"] || change["xaxis.range"]) show(0, times.length);
  });
}

function drawProfit(where, [x, y], currency, xaxis) {
  const marker = { color: y.map((profit) => (profit < 0 ? RED : GREEN)) };
  draw(where, [{ type: "bar", x, y, marker }], 260, { xaxis, yaxis: { title: { text: currency } } });
}

function drawTraining({ training }) {
  const section = document.getElementById("training");
  if (!training.length) section.textContent = "This model has no training curves on record.";
  const charts = training.flatMap(({ name, steps, scores, chosen, losses }) => [
    [`${name}: validation score of each member${chosen.length ? ", the exported in blue" : ""}`, false, scores.map((y, member) =>
      ({ x: steps, y, name: `member ${member + 1}`, line: { color: chosen.includes(member) ? BLUE : GREY, width: 1.5 } }))],
    [`${name}: losses`, true, Object.entries(losses).map(([loss, y]) => ({ x: steps, y, name: asText(loss) }))],
  ]);
  // Every cell is in the grid before any chart measures its width.
  const cells = charts.map(([title]) => {
    const cell = section.appendChild(document.createElement("section"));
    Object.assign(cell.appendChild(document.createElement("p")), { className: "aside", textContent: title });
    return cell.appendChild(document.createElement("div"));
  });
  charts.forEach(([, showlegend, traces], k) => draw(cells[k], traces, 260, { showlegend, xaxis: { title: { text: "step" } } }));
}

unpack().then((data) => {
  drawEquity(data);
  drawPrices(data);
  drawProfit("hours", data.hours, data.currency, { dtick: 2 });
  drawProfit("months", data.months, data.currency, { type: "category", nticks: 7 });
  drawTraining(data);
  document.body.dataset.drawn = "yes";
});
