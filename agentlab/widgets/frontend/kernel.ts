import type { AnyModel } from "@anywidget/types";
import type { Source } from "./types";

/** Ask a kernel by named requests. Every view of a widget hears every reply, so ids are random. */
export function kernel(model: AnyModel, signal: AbortSignal): Source {
  const waiting = new Map<string, (reply: { value?: any; error?: string }) => void>();
  const hear = ({ id }: { id: string }, [body]: DataView[]) => {
    waiting.get(id)?.(JSON.parse(new TextDecoder().decode(body)));
    waiting.delete(id);
  };
  model.on("msg:custom", hear);
  signal.addEventListener("abort", () => model.off("msg:custom", hear));
  return {
    live: true,
    canReplay: () => true,
    ask: (name, args) =>
      new Promise((resolve, reject) => {
        const id = Math.random().toString(36);
        waiting.set(id, ({ value, error }) => (error ? reject(new Error(error)) : resolve(value)));
        model.send({ id, name, arguments: args });
      }),
  };
}
