// OpenCode's hooks are plugins. This one passes events on to hguard's hook command, which is defined above.
import { spawnSync } from "node:child_process";

const send = (kind, fields) =>
  spawnSync("sh", ["-c", HOOK], { input: JSON.stringify({ kind, ...fields }), timeout: 10000 });

// A request with a placeholder goes to the key proxy. Its settings cannot do this, as each model may have its own address.
const detours = JSON.parse(process.env.HGUARD_KEY_PROXY ?? '{"urls": {}}');
const direct = globalThis.fetch;
globalThis.fetch = Object.assign((input, init) => {
  const url = URL.parse(input.url ?? input);
  const local = url && detours.urls[url.origin];
  const shown = local && [url, ...new Headers(init?.headers ?? input.headers).values()].join(" ");
  if (!local || !detours.placeholders.some((placeholder) => shown.includes(placeholder))) return direct(input, init);
  const there = local + url.pathname + url.search;
  return direct(input.url ? new Request(there, input) : there, init);
}, direct);

export const Hguard = async () => {
  const subagents = new Set();
  const running = new Set();
  let busy = false;

  const onPart = (part) => {
    if (part.type === "step-finish") {
      send("step", { session: subagents.has(part.sessionID) ? "" : part.sessionID, tokens: part.tokens, cost: part.cost });
    } else if (part.type === "tool" && ["completed", "error"].includes(part.state.status) && running.delete(part.callID)) {
      send("after-tool", { tool: part.tool, input: part.state.input, result: part.state.output ?? part.state.error });
    }
  };

  return {
    "chat.params": async ({ sessionID, agent }) => {
      if (agent === "title") return;
      busy ||= !subagents.has(sessionID);
      send("model-call");
    },
    "tool.execute.before": async ({ tool, callID, sessionID }, { args }) => {
      running.add(callID);
      send("before-tool", { session: subagents.has(sessionID) ? "" : sessionID, tool, input: args });
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) {
        subagents.add(properties.info.id);
      } else if (type === "message.part.updated") {
        onPart(properties.part);
      } else if (type === "session.status" && properties.status.type === "retry") {
        send("error", { message: properties.status.message, next: properties.status.next });
      } else if (type === "session.error" && ["APIError", "ProviderAuthError"].includes(properties.error?.name)) {
        const { name, data } = properties.error;
        send("error", { message: data.message, status: name === "APIError" ? data.statusCode : 401, body: data.responseBody });
      } else if (type === "session.error" && /token refresh failed/i.test(properties.error?.data?.message)) {
        send("error", { message: properties.error.data.message, status: /: 5\d\d/.test(properties.error.data.message) ? 503 : 401 });
      } else if (type === "session.idle" && busy && !subagents.has(properties.sessionID)) {
        busy = false;
        send("idle");
      }
    },
  };
};
