
// How a comparison's page and those of its runs find each other. A run does not know that it is part of a comparison,
// so its page learns that from its own address.

const relativeUrl = (...names) => `./${names.map(encodeURIComponent).join("/")}`;

/** `varied` has a text such as "size=4KiB" for each key. */
const runUrl = (folder, varied) =>
  `${relativeUrl(folder, "report.html")}#${new URLSearchParams({varied: varied.join(", ")})}`;

/** Null for a run on its own. The link has the exact keys and values, and the folder's name a short form of them. */
function variedInThisRun(seed) {
  const linked = new URLSearchParams(location.hash.slice(1)).get("varied");
  const folder = (location.pathname.split("/").at(-2) ?? "").replace(/%3D/gi, "=").replace(/%2C/gi, ",");
  const named = folder.match(new RegExp(`^([\\w.-]+=.*?)(~[0-9a-f]{16})?,seed=${seed}$`));
  return linked ?? named?.[1].replaceAll(",", ", ") ?? null;
}
