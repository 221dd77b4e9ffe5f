// Server-sent events through fetch, because EventSource cannot send a key.

import { request } from "./api.js";

/** Yield {id, type, data} for `open` and then each event after `lastId`, until the server closes the stream. */
export async function* events(url, lastId, signal) {
  const headers = lastId ? { "Last-Event-ID": lastId } : {};
  const response = await request(url, { headers, signal });
  yield { id: lastId, type: "open", data: {} };
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (unfinished + chunk.value).split("\n\n");
    unfinished = blocks.pop();
    for (const block of blocks) {
      const field = (name) => block.match(new RegExp(`(?:^|\n)${name}: ?([^\n]*)`))?.[1];
      if (field("data"))
        yield { id: field("id"), type: field("event"), data: JSON.parse(field("data")) };
    }
  }
}
