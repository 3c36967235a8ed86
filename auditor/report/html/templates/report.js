const byId = (id) => document.getElementById(id);
const form = byId("filters");
const list = byId("list");
const notice = byId("link-notice");
const selects = [...document.querySelectorAll("#filters select")];
const controls = [...document.querySelectorAll("#filters [name]")];
const causes = [...list.querySelectorAll(".cause")].map((element) => ({
  element,
  text: [...element.querySelectorAll("summary, .notice, .argument, .cases, .witness")]
    .reduce((text, part) => `${text} ${part.textContent}`, element.dataset.fingerprints)
    .toLowerCase(),
  values: (key) =>
    key === "case"
      ? [...element.querySelectorAll("[data-case]")].map((place) => place.dataset.case)
      : [element.dataset[key]],
}));

// States and severities keep the order of the list, which is that of their urgency.
function addOptions(select) {
  const counts = new Map();
  for (const value of causes.flatMap((cause) => cause.values(select.name))) {
    if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  const values = [...counts.keys()];
  if (!["state", "severity"].includes(select.name)) values.sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const value of values) select.add(new Option(`${value} (${counts.get(value).toLocaleString("en")})`, value));
}

const chosen = () => String(new URLSearchParams(controls.filter((one) => one.value).map((one) => [one.name, one.value])));

function filter() {
  if (!form) return;
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const choices = selects.filter((select) => select.value);
  for (const { element, text, values } of causes) {
    element.hidden = !(
      choices.every((select) => values(select.name).includes(select.value)) && words.every((word) => text.includes(word))
    );
  }
  const shown = causes.filter(({ element }) => !element.hidden);
  if (shown.length === 1 && chosen()) shown[0].element.open = true;
  for (const select of selects) select.classList.toggle("chosen", Boolean(select.value));
  form.querySelector("button").hidden = !chosen();
  byId("shown").textContent = shown.length.toLocaleString("en");
  byId("nothing").hidden = shown.length > 0;
}

function choose(filters) {
  const wanted = new URLSearchParams(filters);
  const lacking = [];
  for (const control of controls) {
    const value = wanted.get(control.name) ?? "";
    control.value = value;
    if (control.value !== value) {
      control.value = "";
      lacking.push(`the ${control.name} ${value}`);
    }
  }
  filter();
  if (lacking.length) tell(`No cause on this page has ${lacking.join(" or ")}, so that filter is off.`);
}

function tell(text) {
  notice.textContent = text;
  notice.hidden = !text;
}

// The filters are in the address, so that they can be shared and outlast a visit to another page.
function filtersChanged() {
  tell("");
  filter();
  const address = new URL(location);
  address.hash = chosen();
  history.replaceState(chosen(), "", address);
  if (byId("causes").getBoundingClientRect().top < 0) scrollBy(0, byId("causes").getBoundingClientRect().top);
}

function openCause(start) {
  // A fault keeps the fingerprints that it had before.
  const own = ({ id, dataset }) => [id, ...dataset.fingerprints.split(" ")].filter((one) => one.startsWith(start));
  const fitting = causes.map(({ element }) => element).filter((element) => own(element).length);
  const fingerprints = [...new Set(fitting.flatMap(own).map((one) => one.split("-")[0]))];
  for (const { element } of causes) if (element.open && !fitting.includes(element)) element.open = false;
  if (fingerprints.length === 1) {
    if (fitting[0].hidden) choose("");
    for (const element of fitting) element.open = true;
    fitting[0].scrollIntoView();
    fitting[0].querySelector("summary").focus({ preventScroll: true });
    return;
  }
  const { where, leftOut } = list.dataset;
  const perhaps = Number(leftOut) ? "It may be among those left out. " : "";
  const advice = /^[0-9a-f]{4,16}$/.test(start) ? `${perhaps}Try: auditor explain ${where} ${start}` : "";
  tell(
    fingerprints.length
      ? `${start} starts several fingerprints: ${fingerprints.slice(0, 5).join(", ")}.`
      : `No cause on this page has the fingerprint ${start}. ${advice}`,
  );
  notice.scrollIntoView();
}

// An address ends in filters, in a fingerprint or its start, or in the name of a section.
function followAddress() {
  const target = location.hash.slice(1);
  tell("");
  choose(target.includes("=") ? target : (history.state ?? (target ? chosen() : "")));
  if (target.includes("=")) {
    if (history.state === null) byId("causes").scrollIntoView();
  } else if (target && !byId(target)?.matches("section")) {
    openCause(target.toLowerCase());
  }
  history.replaceState(chosen(), "");
}

// Whatever the browser scrolls to, for a link or the keyboard, then stays clear of the bar.
function clearTheBar() {
  const height = getComputedStyle(form).position === "sticky" ? form.offsetHeight : 0;
  document.documentElement.style.setProperty("--bar", `${height}px`);
}

if (form) {
  selects.forEach(addOptions);
  form.hidden = false;
  clearTheBar();
  new ResizeObserver(clearTheBar).observe(form);
  form.addEventListener("input", filtersChanged);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    choose("");
    filtersChanged();
    byId("search").focus();
  });
}
list.addEventListener("click", ({ target }) => {
  if (!target.matches(".link")) return;
  navigator.clipboard?.writeText(target.href).then(
    () => (target.textContent = "Link copied"),
    () => {}, // the address bar has it anyway
  );
});
addEventListener("hashchange", followAddress);
addEventListener("pageshow", followAddress);
