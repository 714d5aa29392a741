// The table. It sorts and filters plain objects, and only one page of them is ever in the document.

const PAGE_ROWS = 100;
const FILTERS = {
  All: () => true,
  Fake: (video) => video.verdict === "fake",
  Real: (video) => video.verdict === "real",
  Unknown: (video) => video.verdict === "unknown",
  Failed: (video) => video.verdict === "failed",
  Missed: (video) => video.truth?.isFake && video.verdict !== "fake",
  "False alarms": (video) => video.truth?.isFake === false && video.verdict === "fake",
};

const figures = (title, field, show = probability) => ({ title, kind: "number", key: (v) => v[field], cell: (v) => show(v[field]) });
const SCORE = { ...figures("Score", "score"), cell: (v) => html("b", {}, probability(v.score)) };
const LABEL = { title: "Label", kind: "label", key: (v) => v.truth?.isFake ?? null, cell: labelCell };
const COLUMNS = [
  { title: "Video", kind: "name", key: (v) => v.name.toLowerCase(), cell: nameCell },
  { title: "Verdict", kind: "word", key: (v) => ["real", "unknown", "failed", "fake"].indexOf(v.verdict), cell: (v) => badge(v.verdict) },
  LABEL,
  SCORE,
  figures("Sound", "audio"),
  figures("Picture", "visual"),
  figures("Length", "seconds", (seconds) => (seconds === null ? "–" : clock(seconds))),
  {
    title: "Where",
    kind: "where",
    key: (v) => v.segments.length,
    cell: (v) => (v.segments.length ? drawStrip(v) : html("span", { title: v.note }, v.note)),
  },
];

// The file's own name comes first, so that a long path loses its folders and not that.
function nameCell({ name }) {
  const cut = name.lastIndexOf("/") + 1;
  return html("span", { title: name }, name.slice(cut), cut && html("span", { class: "folder" }, name.slice(0, cut)));
}

function labelCell({ truth, verdict }) {
  if (!truth) return "–";
  return html("span", truth.isFake === (verdict === "fake") ? {} : { class: "wrong" }, truth.isFake ? "fake" : "real");
}

class Table {
  filter = "All";

  constructor(videos, hasLabels) {
    this.videos = videos;
    this.columns = COLUMNS.filter((column) => hasLabels || column !== LABEL);
    this.headings = this.columns.map((column) =>
      html("th", { class: column.kind, scope: "col" }, html("button", { onclick: () => this.sortBy(column) }, column.title)),
    );
    find("thead tr").append(...this.headings);
    for (const [name, keeps] of Object.entries(FILTERS)) {
      const n = videos.filter(keeps).length;
      const onclick = () => this.refilter(name);
      if (n) find("#filters").append(html("button", { value: name, onclick }, name, html("b", {}, count(n))));
    }
    find("#search").oninput = () => this.refilter();
    find("#previous").onclick = () => this.choose(this.first - PAGE_ROWS);
    find("#next").onclick = () => this.choose(this.first + PAGE_ROWS);
    document.onkeydown = (event) => this.onKey(event);
    this.sortBy(SCORE);
  }

  sortBy(column) {
    this.descending = column === this.sortedBy ? !this.descending : column.kind !== "name";
    this.sortedBy = column;
    const [keys, sign] = [this.videos.map(column.key), this.descending ? -1 : 1];
    const compare = (a, b) => (a === b ? 0 : a === null ? 1 : b === null ? -1 : a < b ? -sign : sign);
    this.sorted = (this.sorted ?? [...this.videos]).sort((a, b) => compare(keys[a.index], keys[b.index]));
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[this.columns.indexOf(column)].setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    this.refilter();
  }

  refilter(name = this.filter) {
    this.filter = name;
    for (const button of find("#filters").children) button.setAttribute("aria-pressed", button.value === name);
    const sought = find("#search").value.trim().toLowerCase();
    const matches = (video) => !sought || `${video.name}\n${video.note}`.toLowerCase().includes(sought);
    this.rows = this.sorted.filter((video) => FILTERS[name](video) && matches(video));
    this.first = null;
    this.choose(0);
  }

  choose(place) {
    this.place = place;
    const first = place - (place % PAGE_ROWS);
    if (first !== this.first) this.showPage(first);
    find("tbody [aria-current]")?.removeAttribute("aria-current");
    this.chosenRow()?.setAttribute("aria-current", "true");
    if (this.rows[place] !== shown?.video) showDetail(this.rows[place]);
  }

  chosenRow() {
    return find("tbody").children[this.place - this.first];
  }

  showPage(first) {
    this.first = first;
    const page = this.rows.slice(first, first + PAGE_ROWS);
    const row = (video, offset) =>
      html(
        "tr",
        { tabindex: -1, onclick: () => this.choose(first + offset) },
        this.columns.map(({ kind, cell }) => html("td", { class: kind }, cell(video))),
      );
    find("tbody").replaceChildren(...page.map(row));
    find("#scroller").scrollTop = 0;
    find("#nothing").hidden = page.length > 0;
    find("#range").textContent = page.length ? `${count(first + 1)}–${count(first + page.length)} of ${count(this.rows.length)}` : "";
    find("#previous").disabled = first === 0;
    find("#next").disabled = first + PAGE_ROWS >= this.rows.length;
  }

  onKey(event) {
    if (event.key === "Enter" && event.target.matches("body, tr")) playBestSegment();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || event.target.matches("video") || !this.rows[this.place + step]) return;
    event.preventDefault();
    this.choose(this.place + step);
    this.chosenRow().focus({ preventScroll: true });
    this.chosenRow().scrollIntoView({ block: "nearest" });
  }
}
