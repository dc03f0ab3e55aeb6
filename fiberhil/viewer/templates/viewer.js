// Carries commands from the page to Python, and HTML from Python to the page. Python does everything else.
"use strict";

const shownHtml = {}; // by panel id
let link = null; // the Link model of tab.py
let requestCount = 0;

// Send the command that an element's data attributes describe, with any fields of its form.
function send(element, fields = []) {
  const { do: command, ...data } = element.dataset;
  const commandArguments = { ...data, ...Object.fromEntries(fields) };
  requestCount += 1;
  document.body.ariaBusy = "true";
  link.request = JSON.stringify({ number: requestCount, command, arguments: commandArguments });
}

// A panel that has not changed is left alone, so it keeps whatever has been typed into it.
function showPanels() {
  const focusedId = document.activeElement.id;
  const earlierEventsHtml = shownHtml.events;
  const panels = link.panels instanceof Map ? link.panels : Object.entries(link.panels);
  for (const [id, html] of panels) {
    if (shownHtml[id] !== html) {
      shownHtml[id] = html;
      document.getElementById(id).innerHTML = html;
    }
  }
  document.body.dataset.page = document.querySelector("[aria-current=page]").dataset.page;
  if (shownHtml.events !== earlierEventsHtml) {
    document.querySelector("tr[aria-current]")?.scrollIntoView({ block: "nearest" });
  }
  if (focusedId) document.getElementById(focusedId)?.focus();
}

function showWhetherBusy() {
  document.body.ariaBusy = String(link.answered !== requestCount);
}

function onClick(event) {
  const element = event.target.closest("[data-do]:not(form)");
  if (!element) return;
  send(element);
  // After a mouse click the button gives up the focus, so that Enter is a shortcut again.
  const isMouseClick = event.detail > 0;
  if (isMouseClick) document.activeElement.blur();
}

function onSubmit(event) {
  event.preventDefault();
  send(event.target, new FormData(event.target, event.submitter));
  if (!event.submitter) event.target.reset();
  document.activeElement.blur();
}

function onKeyDown(event) {
  if (event.key === "Escape") document.activeElement.blur();
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  const pressesAButton = event.key === "Enter" && event.target.matches("button");
  const isBackOrForward = event.altKey && event.key.startsWith("Arrow");
  if (isTyping || pressesAButton || isBackOrForward) return;

  const element = controlWithShortcut(event);
  if (!element) return;
  event.preventDefault();
  if (element.matches("input")) {
    element.focus();
  } else {
    element.click();
  }
}

// Find the control, in the header or on the page in view, that has this key as a shortcut.
function controlWithShortcut(event) {
  const hasControl = (event.ctrlKey || event.metaKey) && !event.altKey; // AltGr counts as Control and Alt together
  const key = hasControl ? `Control+${event.key}` : event.key;
  const selector = `[aria-keyshortcuts~="${CSS.escape(key)}" i]`;
  return document.querySelector(`header ${selector}, #${document.body.dataset.page} ${selector}`);
}

function connectToPython() {
  link = Bokeh.documents[0].get_model_by_name("link");
  link.properties.panels.change.connect(showPanels);
  link.properties.answered.change.connect(showWhetherBusy);
  showPanels();
  showWhetherBusy();
}

document.addEventListener("click", onClick);
document.addEventListener("submit", onSubmit);
document.addEventListener("keydown", onKeyDown);

const plots = JSON.parse(document.getElementById("plots").text);
Bokeh.embed.embed_items({}, [{ ...plots, use_for_title: false }]).then(connectToPython);
