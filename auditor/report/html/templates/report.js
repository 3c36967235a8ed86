const byId = (id) => document.getElementById(id);
const form = byId("filters");
const list = byId("list");
const notice = byId("link-notice");
const selects = [...document.querySelectorAll("#filters select")];
const controls = [...document.querySelectorAll("#filters [name]")];
const causes = [...list.querySelectorAll(".cause")].map((element) => ({
  element,
  text: [...element.querySelectorAll("summary, .argument, .cases, .witness")]
    .reduce((text, part) => `${text} ${part.textContent}`, `${element.dataset.fingerprints} ${element.dataset.terms}`)
    .toLowerCase(),
  values: Object.fromEntries(selects.map(({ name }) => [name, valuesOf(element, name)])),
}));

// A cause has one state, but its faults may be in several cases and streams, and its consequences of other rules.
function valuesOf(cause, key) {
  const owners = [cause, ...cause.querySelectorAll(`[data-${key}]`)];
  return new Set(owners.map((owner) => owner.dataset[key]).filter(Boolean));
}

// States and severities keep the order of the list, which is that of their urgency.
function addOptions(select) {
  const values = [...new Set(causes.flatMap((cause) => [...cause.values[select.name]]))];
  if (!["state", "severity"].includes(select.name)) values.sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const value of values) select.add(new Option(value, value));
}

// Each option tells how many causes choosing it would list, with the other filters as they are.
function countOptions(select, candidates) {
  const counts = new Map();
  for (const { values } of candidates) {
    for (const value of values[select.name]) counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  for (const option of [...select.options].slice(1)) {
    const text = `${option.value} (${(counts.get(option.value) ?? 0).toLocaleString("en")})`;
    if (option.text !== text) option.text = text;
  }
}

// A word that stands whole in some cause must stand whole, so that "war" does not find every "warning".
function pattern(word) {
  const literal = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const whole = new RegExp(`(?<![a-z0-9])${literal}(?![a-z0-9])`);
  return causes.some(({ text }) => whole.test(text)) ? whole : new RegExp(literal);
}

const chosen = () => String(new URLSearchParams(controls.filter((one) => one.value).map((one) => [one.name, one.value])));

function filter() {
  if (!form) return;
  const patterns = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean).map(pattern);
  const found = causes.filter(({ text }) => patterns.every((one) => one.test(text)));
  const fitting = (ignored) =>
    found.filter(({ values }) => selects.every((one) => one === ignored || !one.value || values[one.name].has(one.value)));
  const shown = new Set(fitting().map(({ element }) => element));
  for (const { element } of causes) element.hidden = !shown.has(element);
  if (shown.size === 1 && chosen()) [...shown][0].open = true;
  for (const select of selects) {
    select.classList.toggle("chosen", Boolean(select.value));
    countOptions(select, fitting(select));
  }
  form.querySelector("button").hidden = !chosen();
  byId("shown").textContent = shown.size.toLocaleString("en");
  byId("nothing").hidden = shown.size > 0;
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

// A link may end in the state that its cause had then. A fault keeps the fingerprints that it had before.
function openCause(link) {
  const [start, state] = link.split("-");
  const own = ({ dataset }) => dataset.fingerprints.split(" ").filter((one) => one.startsWith(start));
  const fitting = causes.map(({ element }) => element).filter((element) => own(element).length);
  const fingerprints = [...new Set(fitting.flatMap(own))];
  for (const { element } of causes) if (element.open && !fitting.includes(element)) element.open = false;
  if (fingerprints.length === 1) {
    const first = fitting.find(({ dataset }) => dataset.state === state) ?? fitting[0];
    if (first.hidden) choose("");
    for (const element of fitting) element.open = true;
    first.scrollIntoView();
    first.querySelector("summary").focus({ preventScroll: true });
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
