// Find a video's file, and check that this browser plays it rightly. A failure gives its reason.

const LARGEST_DOWNLOAD_BYTES = 200e6;
const LENGTH_TOLERANCE_SECONDS = 0.5;
const UNREADABLE = "is out of this browser's reach, or in a format that it cannot play";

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

function blobAddress(blob, signal) {
  const url = URL.createObjectURL(blob);
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return url;
}

// A browser cannot seek in a file whose server takes no range requests, so that is fetched whole.
async function seekableAddress(url, signal) {
  if (location.protocol === "file:") return url;
  const response = await fetch(url, { headers: { Range: "bytes=0-0" }, signal }).catch(() => null);
  if (!response?.ok) throw new Error("is not on this server");
  if (response.status === 206) return url;
  if (response.headers.get("Content-Length") > LARGEST_DOWNLOAD_BYTES) {
    response.body.cancel();
    throw new Error("is too large to play from a server that takes no range requests");
  }
  return blobAddress(await response.blob(), signal);
}

function loadMedia(url, signal) {
  return new Promise((resolve, reject) => {
    const media = html("video", { preload: "metadata", playsinline: "", src: url });
    media.onloadedmetadata = () => resolve(media);
    media.onerror = () => reject(new Error(UNREADABLE));
    signal.addEventListener("abort", () => {
      media.removeAttribute("src");
      media.load();
    });
  });
}

// `seconds` is the length that was scored, if the file must have it.
async function openFile(url, { seconds, hasPicture }, signal) {
  const media = await loadMedia(url, signal);
  if (hasPicture && !media.videoWidth) throw new Error("has no picture that this browser can decode");
  // Results count from the file's first timestamp. A browser may count from zero, and start later.
  media.currentTime = 0;
  if (media.seeking) await new Promise((resolve) => (media.onseeked = media.onerror = resolve));
  if (media.error) throw new Error(UNREADABLE);
  media.firstSeconds = media.currentTime;
  const differs = (length) => Math.abs(length - seconds) > LENGTH_TOLERANCE_SECONDS;
  if (seconds && Number.isFinite(media.duration) && differs(media.duration) && differs(media.duration - media.firstSeconds)) {
    throw new Error(`lasts ${clock(media.duration, 1)} in this browser, but what was scored lasts ${clock(seconds, 1)}`);
  }
  return media;
}

async function openLink(link, expected, signal) {
  let failure = new Error("is not on this machine or this server");
  for (const [index, url] of addresses(link).entries()) {
    try {
      return await openFile(await seekableAddress(url, signal), expected, signal);
    } catch (error) {
      if (!index || failure.message === UNREADABLE) failure = error;
    }
  }
  throw failure;
}

// Browsers play a file in silence if they lack its sound's codec. Each tells in its own way.
function decodesSound(media) {
  return media.mozHasAudio ?? (media.audioTracks ? media.audioTracks.length > 0 : media.webkitAudioDecodedByteCount !== 0);
}
