import type { ComponentChildren } from "preact";
import { useContext, useState } from "preact/hooks";
import { count, dollars, duration, percent, stepName, whole } from "../format";
import { useApp } from "../hooks";
import { blamedIn, Calls, Json, Marked, Marks, Prose, Value } from "../text";
import type { Message, Step, Usage } from "../types";
import { Button, Icon, KindIcon } from "../ui";
import { Rank } from "./Header";
import type { Labels } from "./Labels";
import type { Scene } from "./Replay";

const MOST_TOKENS = 2000;
const ROLES = { write: "changes something", handoff: "hands off", read: "" };

interface Props {
  scene: Scene;
  prompt: Message[];
  labels: Labels;
  playing: boolean;
  whatIf(): void;
}

export function Detail({ scene: { run, current }, prompt, labels, playing, whatIf }: Props) {
  const { live } = useApp();
  const { step, findings, suspect } = current;
  const [raw, setRaw] = useState(false);
  const marks = { ...useContext(Marks), blamed: blamedIn(findings) };
  const faulty = run.faulty_step === step.step_id;
  return (
    <section class="pane detail" aria-label="Step">
      <div class="line top">
        <KindIcon kind={step.kind} />
        <b class="clip grow" title={step.step_id}>
          {stepName(step)}
        </b>
        {live && step.kind === "llm" && (
          <Button title="Edit the prompt and send it again" onClick={whatIf}>
            What if…
          </Button>
        )}
        {live && (
          <Button
            icon="flag"
            look="v-failure"
            on={faulty}
            title="Mark as the faulty step (x)"
            onClick={() => labels.blame(step.step_id)}
          >
            Faulty
          </Button>
        )}
        <Button on={raw} title="Show the step as it is stored" onClick={() => setRaw(!raw)}>
          JSON
        </Button>
      </div>
      <div class="scroll padded">
        <Figures of={step}>
          {step.role && ROLES[step.role] && <span class="badge">{ROLES[step.role]}</span>}
        </Figures>
        {findings.map((finding) => (
          <div class={`finding ${finding.decisive ? "is-bad" : "is-odd"}`} title={finding.code}>
            <b>
              <Icon name="warning" /> {finding.title}
            </b>
            <div>{finding.evidence}</div>
          </div>
        ))}
        {suspect && !findings.length && (
          <div class="finding">
            <Rank node={current} /> {suspect.reason}
          </div>
        )}
        <Marks.Provider value={marks}>
          {raw ? (
            <div class="card raw">
              <Prose text={JSON.stringify(step, null, 2)} most={50000} />
            </div>
          ) : (
            <Body {...{ step, prompt, playing }} />
          )}
        </Marks.Provider>
      </div>
    </section>
  );
}

export function Figures({ of, children }: { of: Usage; children?: ComponentChildren }) {
  const figures = Object.entries({
    "": of.model,
    took: duration(of.duration_ms),
    "first token": duration(of.first_token_ms),
    in: whole(of.input_tokens),
    cached: whole(of.cached_tokens || null),
    out: whole(of.output_tokens),
    reasoning: whole(of.reasoning_tokens || null),
    cost: dollars(of.cost),
    finish: of.finish_reason,
  });
  return (
    <div class="figures">
      {figures.map(
        ([name, value]) =>
          value && (
            <span>
              {name} <b>{value}</b>
            </span>
          ),
      )}
      {children}
    </div>
  );
}

export const Part = ({ title, children }: { title: string; children: ComponentChildren }) => (
  <div class="part">
    <div class="caption">{title}</div>
    {children}
  </div>
);

const TITLES: Partial<Record<Step["kind"], string[]>> = {
  user: ["Message", "Output"],
  llm: ["New in the prompt", "Reply"],
  tool: ["Arguments", "Result"],
  retrieval: ["Query", "Result"],
};

/** What went into a step, or what came out of it. */
export function Side({
  step,
  side,
  differing,
}: {
  step: Step;
  side: "input" | "output";
  differing?: string[];
}) {
  const [text, cut] = [step[side], step[`${side}_cut`]];
  if (text == null || text === step.error) return null;
  return (
    <Part title={(TITLES[step.kind] ?? ["Input", "Output"])[+(side === "output")]}>
      <div class="card">
        <Value text={text} differing={differing} reply={step.kind === "llm"} />
        {cut && (
          <div class="quiet">
            {count(cut, "more character")} are left out here; steps() has them all.
          </div>
        )}
      </div>
    </Part>
  );
}

export const Failure = ({ step }: { step: Step }) =>
  step.error ? (
    <Part title="Error">
      <div class="card is-bad">
        <Value text={step.error} />
      </div>
    </Part>
  ) : null;

function Body({ step, prompt, playing }: { step: Step; prompt: Message[]; playing: boolean }) {
  const { search } = useContext(Marks);
  const model = step.kind === "llm";
  const attributes = step.attributes ?? [];
  const blank = !model && !(step.input ?? step.output ?? step.error ?? step.sources);
  return (
    <>
      <Failure step={step} />
      {step.reason && (
        <Part title="Stated reason">
          <div class="reason">
            <Prose text={step.reason} />
          </div>
        </Part>
      )}
      {!model && <Side step={step} side="input" />}
      {step.sources && <Sources sources={step.sources} />}
      <Side step={step} side="output" />
      {step.calls && (
        <Part title="Asks for">
          <div class="card">
            <Calls calls={step.calls} />
          </div>
        </Part>
      )}
      {step.token_stream && <Stream tokens={step.token_stream} playing={playing} />}
      {model && (prompt.length ? <Prompt messages={prompt} /> : <Side step={step} side="input" />)}
      {blank && <p class="quiet">No text was recorded for this step.</p>}
      {attributes.length > 0 && (
        <details class="part" open={blank || !!search}>
          <summary class="caption">Attributes ({attributes.length})</summary>
          <div class="card">
            <Json value={Object.fromEntries(attributes)} />
          </div>
        </details>
      )}
    </>
  );
}

const Sources = ({ sources }: { sources: NonNullable<Step["sources"]> }) => (
  <Part title={count(sources.length, "source")}>
    {sources.map(({ id, text, score }) => (
      <div class="card">
        <div class="line quiet">
          <span class="clip grow">
            <Marked text={id ?? ""} />
          </span>
          {score != null && (
            <span class="figure">
              score{" "}
              <b>
                <Marked text={score.toFixed(2)} />
              </b>
            </span>
          )}
        </div>
        {text && <Prose text={text} most={500} />}
      </div>
    ))}
  </Part>
);

function Stream({
  tokens,
  playing,
}: {
  tokens: NonNullable<Step["token_stream"]>;
  playing: boolean;
}) {
  const shown = tokens.slice(0, MOST_TOKENS);
  return (
    <Part title="Token stream, tinted where the model was less sure">
      <div class={`card prose stream ${playing ? "is-playing" : ""}`}>
        {shown.map(({ token, logprob }, i) => (
          <span
            title={logprob == null ? undefined : `${percent(Math.exp(logprob))} likely`}
            style={{
              "--heat": `${60 * (1 - Math.exp(logprob ?? 0))}%`,
              animationDelay: `${(0.8 * i) / shown.length}s`,
            }}
          >
            {token}
          </span>
        ))}
        {tokens.length > shown.length && (
          <div class="quiet">{count(tokens.length - shown.length, "more token")}</div>
        )}
      </div>
    </Part>
  );
}

/** A prompt opens on its last few messages, since the rest were there the time before. */
function Prompt({ messages }: { messages: Message[] }) {
  const [shown, setShown] = useState(3);
  const earlier = Math.max(messages.length - shown, 0);
  return (
    <Part title={`Prompt, ${count(messages.length, "message")}`}>
      {earlier > 0 && (
        <Button look="link" onClick={() => setShown(shown + 100)}>
          Show {count(Math.min(earlier, 100), "earlier message")}
        </Button>
      )}
      {messages.slice(earlier).map(({ role, text, calls }, i) => (
        <div
          key={earlier + i}
          class={`card message from-${role === "user" || role === "assistant" ? role : "other"}`}
        >
          <div class="role">{role}</div>
          {text &&
            (role === "tool" ? (
              <Value text={text} />
            ) : (
              <Prose text={text} most={400} reply={role === "assistant"} />
            ))}
          <Calls calls={calls} />
        </div>
      ))}
    </Part>
  );
}
