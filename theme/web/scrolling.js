// A table that is slightly too wide for the page takes smaller type. Content that still overflows scrolls
// horizontally: it gets a notice, and becomes focusable so that the keyboard can scroll it.
const MINIMUM_ZOOM = 0.8;

function shrinkTable(container, table) {
  table.style.zoom = "";
  const zoom = (0.99 * container.clientWidth) / container.scrollWidth;
  if (container.scrollWidth > container.clientWidth) table.style.zoom = Math.max(zoom, MINIMUM_ZOOM);
}

for (const container of document.querySelectorAll(".table-scroll, .formula, div.sourceCode")) {
  const notice = document.createElement("p");
  notice.className = "scroll-hint";
  notice.textContent = "Scroll sideways for the rest →";

  const updateOverflow = () => {
    for (const table of container.querySelectorAll("table")) shrinkTable(container, table);
    if (container.scrollWidth > container.clientWidth + 1) {
      container.setAttribute("tabindex", "0");
      if (container.tagName === "DIV") container.after(notice);
    } else {
      container.removeAttribute("tabindex");
      notice.remove();
    }
  };
  updateOverflow();
  addEventListener("resize", updateOverflow);
  container.closest("details")?.addEventListener("toggle", updateOverflow);
  // The content changes width when its font loads.
  document.fonts.addEventListener("loadingdone", updateOverflow);
}

// A cell as wide as its table cannot be sticky, but a span inside it can.
for (const cell of document.querySelectorAll(".gt_group_heading, .gt_sourcenote")) {
  cell.innerHTML = `<span class="row-title">${cell.innerHTML}</span>`;
}
