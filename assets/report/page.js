"use strict";
// The page is complete without this script, which adds sorting, searching, panning and zooming.

function enableSorting(table) {
  const collator = new Intl.Collator("en", { numeric: true });
  for (const heading of table.querySelectorAll("th")) {
    const getKey = (row) => {
      const text = row.cells[heading.cellIndex].textContent;
      if (!heading.classList.contains("n")) return text;
      // A time such as 1:02:03.4 becomes seconds, and a missing value sorts first.
      const number = text.replaceAll(",", "").split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
      return Number.isNaN(number) ? -1 : number;
    };
    heading.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const entries = [...table.tBodies[0].rows].map((row) => [getKey(row), row]);
      entries.sort(([a], [b]) => sign * (typeof a === "number" ? a - b : collator.compare(a, b)));
      table.tBodies[0].append(...entries.map(([, row]) => row));
    });
  }
}

function enableSearch(input) {
  input.addEventListener("input", () => {
    const query = input.value.toLowerCase();
    for (const row of input.closest("section").querySelector("tbody").rows) {
      row.hidden = ![...row.cells].some((cell) => cell.textContent.toLowerCase().includes(query));
    }
  });
}

function enableZoom(plot) {
  const MAX_ZOOM = 64;
  const { width, height } = plot.viewBox.baseVal;
  const view = plot.querySelector("#view");
  const toPlotPoint = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.getScreenCTM().inverse());
  let zoom = 1;
  let x = 0;
  let y = 0;

  function updateView() {
    view.setAttribute("transform", `translate(${x} ${y}) scale(${zoom})`);
    view.style.setProperty("--zoom", zoom);
    for (const level of [2, 4, 16]) view.classList.toggle(`from${level}`, zoom >= level);
    const metresPerUnit = plot.dataset.metres / zoom;
    const minimumM = Math.max(1, (width / 12) * metresPerUnit);
    const power = 10 ** Math.floor(Math.log10(minimumM));
    const lengthM = power * [1, 2, 5, 10].find((factor) => factor * power >= minimumM);
    plot.querySelector("#scale path").setAttribute("d", `M0-5V0H${lengthM / metresPerUnit}V-5`);
    plot.querySelector("#scale text").textContent = lengthM >= 1000 ? `${lengthM / 1000} km` : `${lengthM} m`;
  }

  function zoomAt(point, factor) {
    const newZoom = Math.min(Math.max(zoom * factor, 1), MAX_ZOOM);
    x = point.x - ((point.x - x) * newZoom) / zoom;
    y = point.y - ((point.y - y) * newZoom) / zoom;
    zoom = newZoom;
    updateView();
  }

  const centre = { x: width / 2, y: height / 2 };
  const controls = document.getElementById("zoom");
  const [zoomInButton, zoomOutButton, fitShotsButton, fitAllButton] = controls.children;
  controls.hidden = false;
  zoomInButton.addEventListener("click", () => zoomAt(centre, 2));
  zoomOutButton.addEventListener("click", () => zoomAt(centre, 0.5));
  fitShotsButton.hidden = !plot.dataset.shots;
  fitShotsButton.addEventListener("click", () => {
    const [left, top, right, bottom] = plot.dataset.shots.split(" ").map(Number);
    zoom = Math.max(1, Math.min(MAX_ZOOM, (0.8 * width) / (right - left), (0.8 * height) / (bottom - top)));
    x = centre.x - (zoom * (left + right)) / 2;
    y = centre.y - (zoom * (top + bottom)) / 2;
    updateView();
  });
  fitAllButton.addEventListener("click", () => {
    [zoom, x, y] = [1, 0, 0];
    updateView();
  });
  plot.addEventListener("dblclick", (event) => zoomAt(toPlotPoint(event), 2));
  plot.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomAt(toPlotPoint(event), event.deltaY < 0 ? 1.25 : 0.8);
  });
  plot.addEventListener("pointermove", (event) => {
    if (event.buttons !== 1) return;
    const pixelsPerUnit = plot.getScreenCTM().a;
    x += event.movementX / pixelsPerUnit;
    y += event.movementY / pixelsPerUnit;
    updateView();
  });
}

document.querySelectorAll("table").forEach(enableSorting);
document.querySelectorAll("input").forEach(enableSearch);
document.querySelectorAll("#plot").forEach(enableZoom);
