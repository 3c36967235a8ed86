const form = document.getElementById("filters");
const causes = [...document.querySelectorAll(".cause")].map((element) => ({
  element,
  text: element.textContent.toLowerCase(),
}));

function filter() {
  const words = document.getElementById("search").value.toLowerCase().split(/\s+/);
  const choices = [...form.querySelectorAll("select")].filter((select) => select.value);
  let shown = 0;
  for (const { element, text } of causes) {
    const fits =
      choices.every((select) => element.dataset[select.name] === select.value) &&
      words.every((word) => text.includes(word));
    element.hidden = !fits;
    shown += fits;
  }
  document.getElementById("shown").textContent = shown;
  document.getElementById("nothing").hidden = shown > 0;
}

// A link that ends in #fingerprint opens that cause.
function openLinked() {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked?.matches(".cause")) linked.open = true;
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", openLinked);
filter();
openLinked();
