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
// These narrow the filter, and each other.
const ONLY = {
  New: (video) => video.isNew,
  Duplicates: (video) => Boolean(video.duplicateOf),
  Unmarked: (video) => !marks.of(video).mark,
  Marked: (video) => Boolean(marks.of(video).mark),
  Unsure: (video) => marks.of(video).mark === "unsure",
};

const figures = (title, field, show = probability) => ({ title, kind: "number", key: (v) => v[field], cell: (v) => show(v[field]) });
const PROBABILITY = { ...figures("Probability", "score"), kind: "probability", cell: (v) => html("b", {}, probability(v.score)) };
const LABEL = { title: "Label", kind: "label", key: (v) => v.truth?.isFake ?? null, cell: labelCell };
const COLUMNS = [
  { title: "Video", kind: "name", key: (v) => v.name.toLowerCase(), cell: nameCell },
  { title: "Verdict", kind: "word", key: (v) => ({ real: 0, fake: 1 })[v.verdict] ?? null, cell: (v) => badge(v.verdict) },
  LABEL,
  PROBABILITY,
  figures("Sound", "audio"),
  figures("Picture", "visual"),
  figures("Length", "seconds", (seconds) => (seconds === null ? "–" : clock(seconds))),
  {
    title: "Where",
    kind: "where",
    key: (v) => (v.score === null ? null : v.segments.length),
    cell: (v) => (v.segments.length ? drawStrip(v) : html("span", { title: v.note }, v.note)),
  },
  { title: "Mark", kind: "marked", key: (v) => ({ genuine: 0, unsure: 1, forged: 2 })[marks.of(v).mark] ?? null, cell: markCell },
];

// The file's own name comes first, so that a long path loses its folders and not that.
function nameCell({ name, isNew, duplicateOf }) {
  const cut = name.lastIndexOf("/") + 1;
  const folder = cut && html("span", { class: "folder" }, name.slice(0, cut));
  return html("span", { title: name }, isNew && !allAreNew && badge("new"), duplicateOf && badge("duplicate"), name.slice(cut), folder);
}

function markCell(video) {
  const { mark } = marks.of(video);
  return mark ? badge(mark) : "";
}

function labelCell({ truth, verdict }) {
  if (!truth) return "–";
  return html("span", truth.isFake === (verdict === "fake") ? {} : { class: "wrong" }, truth.isFake ? "fake" : "real");
}

// What the page shows, as the address holds it. It leaves out what is as here.
const DEFAULT_VIEW = { filter: "All", only: "", search: "", sort: PROBABILITY.title, order: "descending", video: "" };

class Table {
  view = {};

  constructor(videos, hasLabels) {
    this.videos = videos;
    this.columns = COLUMNS.filter((column) => hasLabels || column !== LABEL);
    this.headings = this.columns.map((column) =>
      html("th", { class: column.kind, scope: "col" }, html("button", { onclick: () => this.sortBy(column) }, column.title)),
    );
    find("thead tr").append(...this.headings);
    const button = (name, onclick) => html("button", { value: name, onclick }, name, html("b"));
    find("#filters").append(...Object.keys(FILTERS).map((filter) => button(filter, () => this.go({ filter, video: "" }))));
    find("#only").append(...Object.keys(ONLY).map((name) => button(name, () => this.toggle(name))));
    find("#search").oninput = ({ target }) => this.go({ search: target.value, video: "" }, Boolean(this.view.search));
    find("#previous").onclick = () => this.choose(this.first - PAGE_ROWS);
    find("#next").onclick = () => this.choose(this.first + PAGE_ROWS);
    onpopstate = () => this.readAddress();
    this.readAddress();
  }

  readAddress() {
    const view = { ...DEFAULT_VIEW, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
    if (!Object.hasOwn(FILTERS, view.filter)) view.filter = DEFAULT_VIEW.filter;
    if (!this.columns.some(({ title }) => title === view.sort)) view.sort = DEFAULT_VIEW.sort;
    if (view.order !== "ascending") view.order = "descending";
    this.show(view);
    this.writeAddress(true);
  }

  writeAddress(replaces) {
    const address = `#${new URLSearchParams(Object.entries(this.view).filter(([key, value]) => value !== DEFAULT_VIEW[key]))}`;
    if (address !== location.hash) history[replaces ? "replaceState" : "pushState"](null, "", address);
  }

  go(changes, replaces = false) {
    this.show({ ...this.view, ...changes });
    this.writeAddress(replaces);
  }

  choose(place, replaces = false) {
    if (this.rows[place]) this.go({ video: this.rows[place].name }, replaces);
  }

  sortBy({ title, kind }) {
    const ascends = title === this.view.sort ? this.view.order === "descending" : kind === "name";
    this.go({ sort: title, order: ascends ? "ascending" : "descending", video: "" });
  }

  only() {
    return this.view.only.split(" ").filter((name) => Object.hasOwn(ONLY, name));
  }

  toggle(name) {
    const others = this.only().filter((other) => other !== name);
    this.go({ only: (this.only().includes(name) ? others : [...others, name]).join(" "), video: "" });
  }

  show(view) {
    const differs = (...keys) => keys.some((key) => view[key] !== this.view[key]);
    const [resorts, refilters] = [differs("sort", "order"), differs("sort", "order", "filter", "only", "search")];
    this.view = view;
    if (resorts) this.sort();
    if (refilters) this.filter();

    view.video ||= this.rows[0]?.name ?? "";
    const isChosen = ({ name }) => name === view.video;
    this.place = this.rows.findIndex(isChosen);
    const first = Math.max(0, this.place - (this.place % PAGE_ROWS));
    if (refilters || first !== this.first) this.showPage(first);
    find("tbody [aria-current]")?.removeAttribute("aria-current");
    const [row, scroller] = [this.chosenRow(), find("#scroller")];
    if (row) {
      row.setAttribute("aria-current", "true");
      // Only the list scrolls: on a phone, the page must stay at the player.
      const [least, most] = [row.offsetTop + row.offsetHeight - scroller.clientHeight, row.offsetTop - find("thead").offsetHeight];
      scroller.scrollTop = Math.min(most, Math.max(least, scroller.scrollTop));
    }
    // A link's video is shown even if the filter no longer lets it through.
    if (view.video !== shown?.name) showDetail(view.video, this.rows[this.place] ?? this.videos.find(isChosen), this);
  }

  sort() {
    const place = this.columns.findIndex(({ title }) => title === this.view.sort);
    const [keys, sign] = [this.videos.map(this.columns[place].key), this.view.order === "ascending" ? 1 : -1];
    const compare = (a, b) => (a === b ? 0 : a === null ? 1 : b === null ? -1 : a < b ? -sign : sign);
    this.sorted = this.videos.toSorted((a, b) => compare(keys[a.index], keys[b.index]) || (b.score ?? -1) - (a.score ?? -1));
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[place].setAttribute("aria-sort", this.view.order);
  }

  filter() {
    find("#search").value = this.view.search;
    const sought = this.view.search.trim().toLowerCase();
    const matches = (video) => !sought || `${video.name}\n${video.note}`.toLowerCase().includes(sought);
    const tests = [FILTERS[this.view.filter], ...this.only().map((name) => ONLY[name]), matches];
    this.rows = this.sorted.filter((video) => tests.every((keeps) => keeps(video)));
    this.showCounts();
  }

  showCounts() {
    const update = (group, tests, among, pressed) => {
      for (const button of find(group).children) {
        const n = among.filter(tests[button.value]).length;
        button.setAttribute("aria-pressed", pressed.includes(button.value));
        button.lastChild.textContent = count(n);
        button.hidden = !n && !pressed.includes(button.value);
      }
    };
    update("#filters", FILTERS, this.videos, [this.view.filter]);
    update("#only", ONLY, this.videos.filter(FILTERS[this.view.filter]), this.only());
  }

  // A video that has just been marked stays in the list, so that a slip can be undone.
  showMarks() {
    this.showCounts();
    document.querySelectorAll("td.marked").forEach((cell, offset) => cell.replaceChildren(markCell(this.rows[this.first + offset])));
  }

  chosenRow() {
    return find("tbody").children[this.place - this.first];
  }

  showPage(first) {
    this.first = first;
    const page = this.rows.slice(first, first + PAGE_ROWS);
    const open = (place) => {
      this.choose(place);
      if (find("#detail").offsetTop > find("#list").offsetTop) find("#detail").scrollIntoView();
    };
    const row = (video, offset) =>
      html(
        "tr",
        { tabindex: -1, onclick: () => open(first + offset) },
        this.columns.map(({ kind, cell }) => html("td", { class: kind }, cell(video))),
      );
    find("tbody").replaceChildren(...page.map(row));
    find("#nothing").hidden = page.length > 0;
    find("#range").textContent = page.length ? `${count(first + 1)}–${count(first + page.length)} of ${count(this.rows.length)}` : "";
    find("#previous").disabled = first === 0;
    find("#next").disabled = first + PAGE_ROWS >= this.rows.length;
    find("#previous").hidden = find("#next").hidden = this.rows.length <= PAGE_ROWS;
  }
}
