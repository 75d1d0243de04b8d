// On a page of source, mark and show the lines that the address names, as in #L10 or #L10-L20.
addEventListener("load", () => {
  const range = location.hash.match(/^#L(\d+)(?:-L(\d+))?$/);
  if (!range) return;
  const first = Number(range[1]);
  const last = Number(range[2] ?? first);
  for (let line = first; line <= last; line++) {
    document.getElementById(`line-${line}`)?.classList.add("hll");
  }
  document.getElementById(`line-${first}`)?.scrollIntoView({ behavior: "instant" });
});
