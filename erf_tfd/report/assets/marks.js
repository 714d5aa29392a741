// A reviewer's marks. The browser keeps a record for each video's content, whatever its name:
// the video's `own` mark and its `segments`' marks, and the `mark` and `isTimed` that follow.

const MARKS = ["forged", "genuine", "unsure"];
const STORAGE_PREFIX = "erf-tfd marks 1 ";
const UNMARKED = { segments: [] };

const isSameStretch = (a, b) => a.modality === b.modality && a.track === b.track && a.start === b.start && a.end === b.end;

class Marks {
  onChange = () => {};
  areStored = true;
  #records = new Map();

  constructor() {
    this.#withStorage(() => Object.keys(localStorage).forEach((key) => this.#read(key)));
    addEventListener("storage", ({ key }) => {
      this.#read(key); // Another tab has marked a video.
      this.onChange();
    });
  }

  of(video) {
    return this.#records.get(video.content) ?? UNMARKED;
  }

  ofSegment(video, segment) {
    return this.of(video).segments.find((other) => isSameStretch(other, segment))?.mark;
  }

  // Giving the same mark again takes it back. Of two marks that contradict, the earlier goes.
  toggle(video, mark) {
    const { own, segments } = this.of(video);
    if (own === mark) return this.#settle(video, undefined, segments);
    this.#settle(video, mark, segments.filter((segment) => mark !== "genuine" || segment.mark === "genuine"));
  }

  toggleSegment(video, segment, mark) {
    const { own, segments } = this.of(video);
    const others = segments.filter((other) => !isSameStretch(other, segment));
    if (this.ofSegment(video, segment) === mark) return this.#settle(video, own, others);
    const { modality, track, start, end } = segment;
    const stands = own === "forged" || mark === "genuine";
    this.#settle(video, stands ? own : undefined, [...others, { modality, track, start, end, mark }]);
  }

  // What the marks imply is stored with them, since another model will flag other segments.
  #settle(video, own, segments) {
    const some = (mark) => segments.some((segment) => segment.mark === mark);
    const isSettled = !some("unsure") && video.segments.every((flagged) => segments.some((other) => isSameStretch(other, flagged)));
    const isCleared = isSettled && video.segments.length > 0;
    const implied = some("forged") ? "forged" : some("unsure") ? "unsure" : isCleared ? "genuine" : undefined;
    // Times say that all the rest is genuine, so they count only once no segment is in doubt.
    // A label names no track either, and its times would be taken for the main one's.
    const isOnATrack = segments.some(({ mark, track }) => mark === "forged" && track);
    const record = { own, segments, mark: own ?? implied, isTimed: isSettled && some("forged") && !isOnATrack };
    this.#write(video, own || segments.length ? record : UNMARKED);
  }

  #read(key) {
    if (!key?.startsWith(STORAGE_PREFIX)) return;
    this.#records.set(key.slice(STORAGE_PREFIX.length), JSON.parse(localStorage.getItem(key)));
  }

  #write({ content }, record) {
    this.#records.set(content, record);
    const key = STORAGE_PREFIX + content;
    this.#withStorage(() => (record === UNMARKED ? localStorage.removeItem(key) : localStorage.setItem(key, JSON.stringify(record))));
    this.onChange();
  }

  #withStorage(use) {
    try {
      use();
    } catch {
      this.areStored = false; // It is full, or switched off.
    }
  }
}

const marks = new Marks();
