import type { RenderProps } from "@anywidget/types";
import { render } from "preact";
import { useErrorBoundary, useMemo, useState } from "preact/hooks";
import { App } from "./hooks";
import { kernel } from "./kernel";
import { Explorer } from "./map/Explorer";
import { offline } from "./offline";
import { Replay } from "./replay/Replay";
import { Browser } from "./runs/Browser";
import type { Source, Start } from "./types";
import { Button } from "./ui";

declare const STYLE: string;

function Widget({ source, start }: { source: Source; start: Start }) {
  const [trouble, setTrouble] = useState<Error>();
  const app = useMemo(() => ({ ...source, fail: setTrouble }), [source]);
  const [crash, retry] = useErrorBoundary();
  return (
    <App.Provider value={app}>
      <div class={`frame is-${start.view}`}>
        {crash ? null : start.view === "replay" ? (
          <Replay id={start.trace_id} compare={start.compare} />
        ) : start.view === "browser" ? (
          <Browser queue={start.queue} />
        ) : (
          <Explorer />
        )}
        {(crash ?? trouble) && (
          <div class="toast" role="alert">
            <span>{(crash ?? trouble).message}</span>
            <Button icon="close" title="Dismiss" onClick={() => (setTrouble(undefined), retry())} />
          </div>
        )}
      </div>
    </App.Provider>
  );
}

function mount(parent: Element, source: Source, start: Start) {
  const style = document.getElementById("alw-style") ?? document.createElement("style");
  if (style.textContent !== STYLE)
    document.head.append(Object.assign(style, { id: "alw-style", textContent: STYLE }));
  const root = parent.appendChild(document.createElement("div"));
  root.className = "alw";
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take the keys
  render(<Widget source={source} start={start} />, root);
  return () => render(null, root);
}

for (const data of document.querySelectorAll(".agentlab-embed > script:only-child")) {
  const { start, answers } = JSON.parse(data.textContent);
  mount(data.parentElement!, offline(answers), start);
}

export default {
  render: ({ model, el, signal }: RenderProps) =>
    mount(el, kernel(model, signal), model.get("_start")),
};
