// Plays the source file, where the browser can reach it.

// First as it lay from the report's folder, in case the two have moved together or are served.
function addresses(link) {
  if (!link) return [];
  const absolute = location.protocol === "file:" ? [`file://${link}`] : [];
  if (!constants.folderLink) return absolute;
  const [from, to] = [constants.folderLink, link].map((path) => path.split("/").filter(Boolean));
  let nShared = 0;
  while (nShared < from.length && from[nShared] === to[nShared]) nShared++;
  return [`./${"../".repeat(from.length - nShared)}${to.slice(nShared).join("/")}`, ...absolute];
}

// The browser tries each address in turn, and reports an error on the last one if none plays.
function mediaElement(urls, attributes, onFailure) {
  const sources = urls.map((src) => html("source", { src }));
  sources.at(-1)?.addEventListener("error", onFailure);
  return html("video", { preload: "metadata", playsinline: "", ...attributes }, sources);
}

function release(media) {
  media.replaceChildren();
  media.load();
}

class Player {
  node = html("div", { id: "player" });
  onTime = () => {};
  #end = Infinity;

  constructor({ link, sidecarLink }) {
    this.main = addresses(link);
    this.sidecar = addresses(sidecarLink);
    this.#open(this.main);
  }

  play({ modality, start, end }) {
    const urls = modality === "audio" && this.sidecar.length ? this.sidecar : this.main;
    if (urls !== this.urls) this.#open(urls);
    this.#end = end;
    this.media.currentTime = start;
    this.media.play().catch(() => {}); // A file that cannot play has said so already.
  }

  #open(urls) {
    if (this.media) release(this.media);
    const media = mediaElement(urls, { controls: "" }, () => media === this.media && this.#offerChoice());
    const follow = () => {
      if (media.currentTime >= this.#end) media.pause();
      this.onTime(media.currentTime);
      if (!media.paused) requestAnimationFrame(follow);
    };
    media.onplay = media.onseeked = follow;
    media.onpause = () => media.paused && (this.#end = Infinity);
    media.onloadedmetadata = () => media.classList.toggle("sound-only", !media.videoWidth);
    [this.urls, this.media] = [urls, media];
    this.node.replaceChildren(media);
    if (!urls.length) this.#offerChoice();
  }

  #offerChoice() {
    const onchange = ({ target }) => this.#open((this.main = [URL.createObjectURL(target.files[0])]));
    const text = "The file is out of this browser's reach, or in a format that it cannot play. To play the segments, choose a copy:";
    this.node.replaceChildren(html("p", {}, html("label", {}, text, html("input", { type: "file", onchange }))));
  }
}
