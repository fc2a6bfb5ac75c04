// The page's elements, and calls to the hub. Devices' text only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** What has not changed is left alone, so that focus, selection and a click that is under way survive. */
export function fill(parent, children) {
  const isSame = children.length === parent.children.length &&
    children.every((child, i) => child.isEqualNode(parent.children[i]));
  if (!isSame) parent.replaceChildren(...children);
}

export const noteRow = (text) => element("tr", {}, element("td", {className: "faint", colSpan: 3}, text));

export const dateText = (seconds) =>
  new Date(seconds * 1000).toLocaleString([], {dateStyle: "medium", timeStyle: "medium"});

export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** Failures have the hub's message, and its status. */
export async function call(path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: token ? {Authorization: `Bearer ${token}`} : {},
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), {status: response.status});
  return answer;
}

export const pathOf = (device, rest) => `devices/${encodeURIComponent(device.id)}/${rest}`;
