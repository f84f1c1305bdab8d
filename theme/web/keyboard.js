// Keyboard support that Quarto's pages lack: a skip link, and a menu that holds the focus and closes on Esc.
{
  const content = document.querySelector("main");
  content.tabIndex = -1;
  document.body.insertAdjacentHTML("afterbegin", `<a class="skip-link" href="#${content.id}">Skip to the text</a>`);
  const skipLink = document.querySelector(".skip-link");
  skipLink.addEventListener("click", () => content.focus());

  // Quarto's label omits the chapter's number, so speech input cannot select the link by its visible text.
  for (const link of document.querySelectorAll(".pagination-link")) link.removeAttribute("aria-label");

  const menuButton = document.querySelector(".quarto-btn-toggle");
  const isMenuOpen = () => menuButton.ariaExpanded === "true" && menuButton.checkVisibility();

  // On a narrow screen the open menu covers the page, which must then take no focus.
  const updateInertElements = () => {
    for (const element of [skipLink, ...document.querySelectorAll("#quarto-content > :not(.quarto-sidebar-collapse-item)")]) {
      element.inert = isMenuOpen();
    }
  };
  new MutationObserver(updateInertElements).observe(menuButton, { attributeFilter: ["aria-expanded"] });
  addEventListener("resize", updateInertElements);

  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && isMenuOpen()) {
      menuButton.click();
      menuButton.focus();
    }
  });

  // A browser leaves a focused element where it is if any part of it is in view.
  document.addEventListener("focusin", ({ target }) => {
    if (target !== content && target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}
