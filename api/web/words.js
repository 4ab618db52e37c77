// Numbers and messages as people read them.

/**
 * "3:07", "1:03:07" or, with one decimal, "3:07.5".
 * @param {number} seconds
 */
export function clockTime(seconds, decimals = 0) {
  const ticks = Math.floor(seconds * 10 ** decimals + 1e-6) / 10 ** decimals;
  const hours = Math.floor(ticks / 3600);
  const minutes = Math.floor(ticks / 60) % 60;
  const rest = (ticks % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** @param {number} seconds */
export function timeLeft(seconds) {
  if (seconds < 90) return `about ${Math.max(1, Math.round(seconds))} s left`;
  return `about ${Math.round(seconds / 60)} min left`;
}

/** @param {number} bytes */
export function fileSize(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  const value = bytes / 1000 ** power;
  return `${value.toFixed(power > 1 ? 1 : 0)} ${["bytes", "kB", "MB", "GB"][power]}`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** @param {...(string | false | null | undefined)} parts */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {unknown} error */
export const messageOf = (error) => error instanceof Error ? error.message : String(error);

/** @param {unknown} error */
export const isAbort = (error) => error instanceof DOMException && error.name === "AbortError";
