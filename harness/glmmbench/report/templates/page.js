"use strict";

// Opens the folds around whatever a link points to.
function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  for (let element = target; element; element = element.parentElement) {
    if (element.tagName === "DETAILS") element.open = true;
  }
  target?.scrollIntoView();
}

// A figure's legend and panels as one SVG, laid out as they are on the screen.
function joined(figure) {
  figure.querySelector("details")?.setAttribute("open", "");
  const pieces = [...figure.querySelectorAll("svg")];
  const origin = figure.getBoundingClientRect();
  const label = figure.dataset.label ?? "";
  const top = label ? 20 : 0;
  let width = 0, height = 0;
  const body = pieces.map((piece) => {
    const box = piece.getBoundingClientRect(), copy = piece.cloneNode(true);
    const place = { x: box.left - origin.left, y: box.top - origin.top + top, width: box.width, height: box.height };
    for (const [name, value] of Object.entries(place)) copy.setAttribute(name, value.toFixed(1));
    for (const group of copy.querySelectorAll("g")) {
      group.setAttribute("fill", "#1f2933");
      group.setAttribute("text-anchor", { m: "middle", e: "end" }[group.getAttribute("class")] ?? "start");
    }
    width = Math.max(width, Math.ceil(place.x + box.width));
    height = Math.max(height, Math.ceil(place.y + box.height));
    return new XMLSerializer().serializeToString(copy);
  });
  const text = `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}"
 fill="none" stroke-linecap="round" stroke-linejoin="round" font-family="Helvetica, Arial, sans-serif" font-size="24"
 style="font-size-adjust: ch-width .556">
<text y="13" fill="#1f2933" font-size="12" font-style="italic">${label}</text>${body.join("\n")}</svg>`;
  return new Blob([text], { type: "image/svg+xml" });
}

async function picture(figure) {
  const image = new Image();
  image.src = URL.createObjectURL(joined(figure));
  await image.decode();
  return image;
}

function download(blob, name) {
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name }).click();
}

const savers = {
  SVG: (figure) => download(joined(figure), `${figure.dataset.name}.svg`),
  async PNG(figure) {
    const image = await picture(figure);
    const scale = Math.min(3, 16000 / image.height); // Browsers refuse a larger canvas.
    const canvas = Object.assign(document.createElement("canvas"), { width: image.width * scale, height: image.height * scale });
    const pen = canvas.getContext("2d");
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, canvas.width, canvas.height);
    pen.drawImage(image, 0, 0, canvas.width, canvas.height);
    canvas.toBlob((blob) => download(blob, `${figure.dataset.name}.png`));
  },
  // Prints the figure alone, on a sheet of its own size; the reader chooses "Save as PDF".
  async PDF(figure) {
    const image = await picture(figure);
    const sheet = Object.assign(document.createElement("div"), { className: "alone" });
    const size = document.createElement("style");
    size.textContent = `@page { size: ${image.width + 2}px ${image.height + 2}px; margin: 0 }`;
    image.style.display = "block";
    sheet.append(size, image);
    document.body.append(sheet);
    addEventListener("afterprint", () => sheet.remove(), { once: true });
    print();
  },
};

for (const figure of document.querySelectorAll("figure")) {
  const buttons = Object.entries(savers).map(([format, save]) =>
    Object.assign(document.createElement("button"), { textContent: format, title: `Save the figure as ${format}`, onclick: () => save(figure) }));
  figure.closest(".block").querySelector(".save").prepend(...buttons);
}

// Marks the section that is being read in the table of contents.
function follow() {
  for (const contents of document.querySelectorAll("nav.sections")) {
    const entries = [...contents.querySelectorAll("div")];
    const top = (entry) => document.getElementById(entry.firstChild.hash.slice(1)).getBoundingClientRect().top;
    const current = entries.findLast((entry) => top(entry) < innerHeight / 4) ?? entries[0];
    if (current.ariaCurrent) continue;
    for (const entry of entries) entry.ariaCurrent = entry === current ? "location" : null;
    contents.scrollLeft = current.offsetLeft - 40;
  }
}

// Paper has no folds. Only the small print of the other models stays as the reader left it.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open], .variant details.block)");
  closed.forEach((fold) => (fold.open = true));
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});
addEventListener("scroll", follow, { passive: true });
follow();
addEventListener("hashchange", reveal);
reveal();
