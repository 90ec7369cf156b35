// The tree browser. The path is in the URL's fragment, so links, bookmarks and the back button work.

import { get } from "./api.js";
import { dataView } from "./data.js";
import { button, byId, el, fill, nodeLink, notice, table, visibleName } from "./dom.js";
import * as format from "./format.js";

/** The latest request for each pane. */
const awaited = {};
/** The parent whose children are listed, and the `next` of each page before the one in view. */
let listed = { parent: "/", cursors: [] };

/** Never settles if the pane has asked for something else meanwhile. */
function load(pane, query) {
  const request = (awaited[pane] = get(pane, query));
  return new Promise((use) => request.then((answer) => awaited[pane] === request && use(answer)));
}

const chosenPath = () => new URLSearchParams(location.hash.slice(1)).get("path") ?? "/";
const tag = (text) => el("span.tag", text);
const heading = (text, note) => el("header", el("h3", text), note && el("span.muted", note));

function crumbs(path) {
  const names = path.split("/").filter(Boolean);
  const link = (label, index) => nodeLink(`/${names.slice(0, index + 1).join("/")}`, { label });
  return [nodeLink("/", { label: "root" }), names.map((name, index) => [el("span.muted", "/"), link(name, index)])];
}

function childRow(parent, child) {
  const path = `${parent === "/" ? "" : parent}/${child.name}`;
  const detail = child.children
    ? format.plural(child.children, "child", "children")
    : child.dataBytes > 0 && format.bytes(child.dataBytes);
  return el(
    path === chosenPath() ? "li.chosen" : "li",
    nodeLink(path, { label: child.name, cut: child.cut }),
    child.ephemeral && tag("ephemeral"),
    child.protected && tag("protected"),
    el("span.muted", detail),
  );
}

async function showChildren(parent, cursors = parent === listed.parent ? listed.cursors : []) {
  const page = await load("children", { path: parent, ...(cursors.length && { after: cursors.at(-1) }) });
  if (!page.total && parent === chosenPath() && parent !== "/") {
    // With nothing to list, its siblings stay in view.
    return showChildren(parent.substring(0, parent.lastIndexOf("/")) || "/");
  }
  const pane = byId("children");
  const scrollTop = cursors === listed.cursors ? pane.querySelector("ul")?.scrollTop : 0;
  listed = { parent, cursors };
  const title = el("header", el("h3", "Children of"), visibleName(parent));
  if (!page.total) return fill(pane, title, notice(`${page.error ?? "None"}.`));

  title.append(el("span.muted", format.count(page.total), !page.sorted && ", sorted in runs"));
  const list = el("ul", page.children.map((child) => childRow(parent, child)));
  const pager = el(
    "div.row.pager",
    button("Previous", () => showChildren(parent, cursors.slice(0, -1)), !cursors.length),
    el("span.muted", `Page ${cursors.length + 1}`),
    button("Next", () => showChildren(parent, [...cursors, page.next]), !page.next),
  );
  fill(pane, title, list, (page.next || cursors.length > 0) && pager);
  list.scrollTop = scrollTop;
}

function ownerView({ session, address, timeoutMs }) {
  const where = address ? ["connected from ", el("code", address)] : "which is disconnected";
  const timeout = `, with a timeout of ${format.duration(timeoutMs)}.`;
  return el("p.owner", tag("ephemeral"), " Owned by session ", el("code", session), ", ", where, timeout);
}

function nodeView(node) {
  if (node.error) return notice(`${node.error}.`);
  const stat = Object.entries(node.stat).map(([name, value]) =>
    el("div", el("dt", name), el("dd", name.endsWith("time") ? format.date(value) : String(value))),
  );
  const acl = node.acl.map(({ scheme, id, perms }) =>
    el("tr", el("td", visibleName(`${scheme}:${id}`)), el("td", el("code", perms))),
  );
  const unreadable = [heading("Data"), notice("This node's ACL does not let you read it.")];
  return [
    node.owner && ownerView(node.owner),
    node.readable ? dataView(node.data, node.stat.dataLength) : unreadable,
    heading("Stat", node.descendants > 0 && format.plural(node.descendants, "descendant")),
    el("dl.stat", stat),
    heading("ACL"),
    table(["Identity", "Permissions"], acl),
  ];
}

export async function browse() {
  const path = chosenPath();
  fill(byId("crumbs"), crumbs(path));
  showChildren(path);
  fill(byId("node"), nodeView(await load("node", { path })));
}

addEventListener("hashchange", () => {
  browse();
  byId("browser").scrollIntoView({ block: "nearest" });
});
byId("reload").onclick = browse;
byId("go").onsubmit = (event) => {
  event.preventDefault();
  const names = event.target.elements.path.value.split("/").filter(Boolean);
  location.hash = new URLSearchParams({ path: `/${names.join("/")}` });
};
