import { useState } from "preact/hooks";
import { count } from "../format";
import { useAnswer, useApp } from "../hooks";
import { Calls, Prose } from "../text";
import type { Call, Message, Run, Step, Trial, Usage } from "../types";
import { Button, Empty, Waiting } from "../ui";
import { Figures, Part } from "./Detail";

export function WhatIf({
  run,
  step,
  prompt,
  close,
}: {
  run: Run;
  step: Step;
  prompt: Message[];
  close(): void;
}) {
  const { ask } = useApp();
  const destination = useAnswer(() => ask("destination", {}), []);
  const recorded = step.attributes?.find(([name]) => name.endsWith("temperature"))?.[1];
  const [model, setModel] = useState(step.model ?? "");
  const [temperature, setTemperature] = useState(recorded ?? "");
  const [edits, setEdits] = useState<Trial["edits"]>({});
  const [trial, setTrial] = useState<Trial>();
  const reply = useAnswer(() => trial && ask("what_if", { trial }), [trial]);
  const { url, host, key } = destination.value ?? {};
  const send = () =>
    setTrial({
      ...{ trace_id: run.trace_id, step_id: step.step_id, url: url!, model: model.trim(), edits },
      temperature: temperature === "" ? null : +temperature,
    });
  return (
    <div class="pane what-if">
      <div class="line top">
        <Button icon="left" onClick={close}>
          Steps
        </Button>
        <b class="grow">What if this step were sent again?</b>
      </div>
      {!destination.value ? (
        <Waiting answer={destination} />
      ) : !url ? (
        <Empty>
          <p>
            What-if is off, and nothing leaves this machine. To turn it on, name an
            OpenAI-compatible endpoint:
          </p>
          <pre>al.Workspace(ws.path, what_if_url="https://…/v1")</pre>
          <p>If it needs a key, set AGENTLAB_WHAT_IF_KEY in the kernel's environment.</p>
        </Empty>
      ) : !prompt.length ? (
        <Empty>This step's prompt was not recorded, so it cannot be sent again.</Empty>
      ) : (
        <div class="panes">
          <div class="pane">
            <div class="scroll padded">
              {prompt.map(({ role, text, calls }, i) => (
                <Part title={`${role}${i in edits && edits[i] !== text ? " (edited)" : ""}`}>
                  {(text != null || !calls) && (
                    <textarea
                      aria-label={`Message ${i + 1}`}
                      value={edits[i] ?? text}
                      onInput={(event) => setEdits({ ...edits, [i]: event.currentTarget.value })}
                    />
                  )}
                  <Calls calls={calls} />
                </Part>
              ))}
            </div>
          </div>
          <div class="pane scroll padded">
            <div class="line settings">
              <label class="grow">
                Model{" "}
                <input value={model} onInput={(event) => setModel(event.currentTarget.value)} />
              </label>
              <label>
                Temperature{" "}
                <input
                  type="number"
                  min={0}
                  max={2}
                  step={0.1}
                  placeholder="default"
                  value={temperature}
                  onInput={(event) => setTemperature(event.currentTarget.value)}
                />
              </label>
            </div>
            <p class="destination">
              {count(prompt.length, "message")}
              {key && " and your key from AGENTLAB_WHAT_IF_KEY"} will go to <b>{url}</b>. No tool is
              run.
            </p>
            <Button
              look="primary"
              disabled={!model.trim() || (!!trial && reply.pending)}
              onClick={send}
            >
              Send to {host}
            </Button>
            <div class="replies">
              <Reply title="Recorded" reply={step} />
              {reply.value && !reply.pending ? (
                <Reply title="New" reply={reply.value} />
              ) : (
                <Part title="New">
                  <div class={`card ${reply.error ? "is-bad" : "quiet"}`}>
                    {reply.error ?? (trial ? "Waiting for the reply…" : "Not sent yet.")}
                  </div>
                </Part>
              )}
            </div>
          </div>
        </div>
      )}
    </div>
  );
}

const Reply = ({
  title,
  reply,
}: {
  title: string;
  reply: Usage & { output?: string; calls?: Call[] };
}) => (
  <Part title={title}>
    <div class="card">
      {reply.output && <Prose text={reply.output} reply />}
      <Calls calls={reply.calls} />
    </div>
    <Figures of={reply} />
  </Part>
);
