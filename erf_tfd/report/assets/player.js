// Plays a stretch from the video's file, or else from its preview clip, or says why it cannot.

const SEEK_TOLERANCE_SECONDS = 0.1;

// A file as it was opened: { media }, or { fault } with a sentence's beginning.
const attempt = (name, opening) =>
  opening.then(
    (media) => ({ name, media }),
    ({ message }) => ({ name, fault: `${name} ${message}` }),
  );

// The face's box, in a frame that scales as the picture does.
function drawBox([left, top, right, bottom], { videoWidth: width, videoHeight: height }) {
  const box = { x: left * width, y: top * height, width: (right - left) * width, height: (bottom - top) * height };
  return svg("svg", { class: "face", viewBox: `0 0 ${width} ${height}` }, svg("rect", box));
}

class Player {
  onTime = () => {};
  #screen = html("div", { class: "screen" });
  #notice = html("p", { class: "notice", role: "status" });
  #lifetime = new AbortController();
  #clips = new Map();

  // `first` is the stretch to stand at until one is played.
  constructor(video, detail, first) {
    const { signal } = this.#lifetime;
    this.video = video;
    this.detail = detail;
    this.expected = { seconds: detail.sidecarLink ? null : video.seconds, hasPicture: video.visual !== null };
    this.file = attempt("The file", openLink(detail.link, this.expected, signal));
    this.sidecar = detail.sidecarLink && attempt("The sound file", openLink(detail.sidecarLink, {}, signal));

    const input = html("input", { type: "file", hidden: "", onchange: () => this.#takeCopy(input) });
    this.offer = html("button", { onclick: () => input.click() }, "Choose a copy…");
    this.undo = html("button", { hidden: "", onclick: () => this.#useCopy(null) }, "Stop using the copy");
    this.choices = html("div", { class: "actions", hidden: "" }, input, this.offer, this.undo);
    this.node = html("div", { id: "player" }, this.#screen, this.#notice, this.choices);
    this.#notice.textContent = "Opening the file…";
    this.play(first, false);
  }

  close() {
    this.#lifetime.abort();
  }

  async play(stretch, starts = true) {
    const request = (this.request = { stretch, starts });
    this.media?.pause();
    const isSidecar = this.sidecar && stretch.modality === "audio";
    const file = await (isSidecar ? this.sidecar : (this.copy ?? this.file));
    const { preview } = stretch;
    const track = stretch.modality === "audio" && stretch.track;
    const shownFile = (file.fault || track) && preview ? await this.#clip(preview) : file;
    if (request !== this.request || this.#lifetime.signal.aborted) return;

    const { media } = shownFile;
    const isClip = shownFile !== file;
    const sentences = [this.refusal, file.remark, file.fault && `${file.fault}.`];
    if (!media) sentences.push(isClip ? `${shownFile.fault}.` : "This stretch has no preview clip.");
    else if (isClip) sentences.push(`This is a preview clip of ${during({ start: preview.start, end: preview.start + media.duration })}${track ? `, with ${track} alone` : ""}.`);
    else if (track) sentences.push(`The browser mixes the default track's channels, so this may not be ${track}. “erf-tfd score --export wav” writes that alone.`);
    else if (!media.videoWidth && !isSidecar) sentences.push("The file has no picture, or none that this browser can decode.");
    else if (this.sidecar && !isSidecar) sentences.push("Its sound is in a file of its own: click the sound's lane.");
    this.#notice.textContent = sentences.filter(Boolean).join(" ");
    this.choices.hidden = !file.fault && !this.copy;
    this.refusal = null;
    if (media !== this.media) this.#screen.replaceChildren(media ?? "");
    this.media = media;
    this.outline?.remove();
    this.outline = media?.videoWidth && stretch.box ? this.#screen.appendChild(drawBox(stretch.box, media)) : null;
    if (!media) return;

    const needsSound = !isClip && this.video.audio !== null && (isSidecar || !this.sidecar);
    this.#start(shownFile, isClip ? preview.start : -media.firstSeconds, needsSound);
  }

  #start(file, offset, needsSound) {
    const [{ media }, { request }] = [file, this];
    const start = request.stretch.start - offset;
    let [end, isPlaced] = [request.stretch.end - offset, false];
    const fail = (reason) => {
      if (request !== this.request) return;
      media.pause();
      Object.assign(file, { media: null, fault: `${file.name} ${reason}` });
      this.play(request.stretch, request.starts);
    };
    const follow = () => {
      if (request !== this.request) return;
      if (media.currentTime >= end) {
        end = Infinity; // The player's own button goes on from here.
        media.pause();
      }
      const seconds = media.currentTime + offset;
      const isWithin = request.stretch.start - SEEK_TOLERANCE_SECONDS < seconds && seconds < request.stretch.end + SEEK_TOLERANCE_SECONDS;
      this.outline?.setAttribute("visibility", isWithin ? "visible" : "hidden");
      this.onTime(seconds);
      if (!media.paused) requestAnimationFrame(follow);
    };
    media.controls = true;
    media.classList.toggle("sound-only", !media.videoWidth);
    media.onerror = () => fail("cannot be decoded by this browser");
    media.ontimeupdate = () => needsSound && isPlaced && media.currentTime > start + 0.02 && !decodesSound(media) && fail("has no sound that this browser can decode");
    media.onplay = follow;
    media.onseeked = () => {
      if (request !== this.request) return;
      if (!isPlaced) {
        isPlaced = true;
        if (Math.abs(media.currentTime - Math.min(start, media.duration + (media.firstSeconds ?? 0))) > SEEK_TOLERANCE_SECONDS) return fail("does not let this browser seek in it");
        if (request.starts) media.play().catch(() => {}); // The next stretch may interrupt it.
      }
      follow();
    };
    media.currentTime = start;
    if (!media.seeking) media.onseeked();
  }

  #clip(preview) {
    if (!this.#clips.has(preview)) {
      const { signal } = this.#lifetime;
      const url = blobAddress(new Blob([fromBase64(preview.mp4)], { type: "video/mp4" }), signal);
      this.#clips.set(preview, attempt("The preview clip", loadMedia(url, signal)));
    }
    return this.#clips.get(preview);
  }

  // A copy may have been converted so that it plays, so only its length and picture must match.
  async #takeCopy(input) {
    const [[chosen], { signal }] = [input.files, this.#lifetime];
    input.value = "";
    const copy = await attempt(`“${chosen.name}”`, openFile(blobAddress(chosen, signal), this.expected, signal));
    if (copy.fault) {
      this.refusal = `${copy.fault}, so it is not used.`;
      return this.#useCopy(this.copy);
    }
    const doubt = chosen.size === this.detail.nBytes ? "" : " Its size is not the scored file's: check that it is the same video.";
    this.#useCopy(Object.assign(copy, { remark: `The copy ${copy.name} is in use.${doubt}` }));
  }

  #useCopy(copy) {
    this.copy = copy;
    this.undo.hidden = !copy;
    this.play(this.request.stretch, false);
  }

  // A frame of the file, for a segment that has no stored thumbnail.
  liveThumbnail(seconds) {
    const holder = html("span", { hidden: "" });
    this.file.then(async ({ media }) => {
      const still = media?.videoWidth && (await loadMedia(`${media.src}#t=${seconds}`, this.#lifetime.signal).catch(() => null));
      if (still) fill(holder, {}, [still]).hidden = false;
    });
    return holder;
  }
}
