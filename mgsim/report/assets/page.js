// What every page does: unpacks Plotly, and draws the figures that were made in Python.
"use strict";

const byId = (id) => document.getElementById(id);

// Plotly reads a few HTML tags in its labels, links among them.
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function timeUnit(ns) {
  return [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => ns >= size) ?? ["ns", 1];
}

function draw(element, { data, layout }) {
  const config = {
    responsive: true,
    displaylogo: false,
    doubleClick: "reset",
    modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]],
    toImageButtonOptions: { format: "svg" },
  };
  return Plotly.react(element, data, { template: { layout: DATA.layout }, ...layout }, config);
}

async function unpackPlotly() {
  const packed = Uint8Array.from(atob(byId("plotly").textContent), (character) => character.charCodeAt(0));
  const script = document.createElement("script");
  script.text = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(script);
}

async function start(drawOwnPlots) {
  await unpackPlotly();
  await drawOwnPlots();
  await Promise.all(Object.entries(DATA.figures).map(([id, figure]) => draw(byId(id), figure)));
  document.body.dataset.ready = "true";
}
