import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { bytes, fromBits, maskOf, tally, toggled } from "../arrays";
import { capital, factName, fieldName, whole } from "../format";
import { useAnswer, useApp } from "../hooks";
import type { Ask, Fact, Verdict } from "../types";
import { Button, Icon, Light, Search } from "../ui";
import { useColumn, type Column, type Roster } from "./roster";

const GROUPS = {
  finding: "Findings",
  action: "Tools",
  tool: "Tools",
  repeat: "Tools",
  high: "Size",
  dimension: "Fields and tags",
};

export function TextFilter({ roster }: { roster: Roster }) {
  const { ask, fail } = useApp();
  const [text, setText] = useState("");
  const sought = text.trim();
  const { value, error } = useAnswer(
    () => (sought ? ask("search", { text: sought }).then((bits) => ({ bits, sought })) : undefined),
    [sought],
    200,
  );
  useEffect(() => {
    roster.filter(
      "text",
      value && { label: `“${value.sought}”`, mask: fromBits(value.bits, roster.count) },
    );
    if (error) fail(new Error(error));
  }, [value, error]);
  // Its chip can clear the filter too.
  const on = roster.filters.has("text");
  useEffect(() => void (on || value?.sought !== sought || setText("")), [on]);
  return <Search text={text} placeholder="Search requests, answers, tools" onText={setText} />;
}

export const filterByFact = (ask: Ask, roster: Roster, fact: Fact) =>
  ask("having", { fact: fact.fact }).then((bits) =>
    roster.filter(`fact ${fact.fact}`, {
      label: factName(fact),
      mask: fromBits(bits, roster.count),
    }),
  );

export function FactFilter({ roster, facts = [] }: { roster: Roster; facts?: Fact[] }) {
  const { ask, fail } = useApp();
  const add = (choice: string) => {
    if (choice !== "yes" && choice !== "no") return filterByFact(ask, roster, facts[+choice]);
    return roster.column("labelled").then(({ values }) => {
      const mask = maskOf(roster.count, (row) => values[row] === +(choice === "yes"));
      roster.filter("labelled", { label: choice === "yes" ? "Labelled" : "Not labelled", mask });
    });
  };
  const groups = useMemo(() => [...Map.groupBy(facts, (fact) => GROUPS[fact.kind])], [facts]);
  return (
    <select
      class="add"
      aria-label="Add a filter"
      onChange={({ currentTarget }) => (
        add(currentTarget.value).catch(fail),
        (currentTarget.value = "")
      )}
    >
      <option value="" hidden>
        Filter by…
      </option>
      <option value="yes">Labelled</option>
      <option value="no">Not labelled</option>
      {groups.map(([label, some]) => (
        <optgroup label={label}>
          {some.map((fact) => (
            <option value={fact.fact}>
              {factName(fact)} ({whole(fact.runs)})
            </option>
          ))}
        </optgroup>
      ))}
    </select>
  );
}

/** Add a value of a field to those that are kept, or take it away. */
export function toggleLabel(
  roster: Roster,
  field: string,
  { values, labels }: Column,
  label: string | null,
) {
  const state = toggled(labelsOn(roster, field), label);
  const codes = labels!.map((label) => state.includes(label));
  const text = `${fieldName(field)}: ${state.map((label) => label ?? "none").join(", ")}`;
  roster.filter(
    field,
    state.length
      ? { label: text, state, mask: maskOf(roster.count, (row) => codes[values[row]]) }
      : undefined,
  );
}

export const labelsOn = (roster: Roster, field: string): (string | null)[] =>
  roster.filters.get(field)?.state ?? [];

export function VerdictFilter({ roster }: { roster: Roster }) {
  const verdicts = useColumn(roster, "verdict").value;
  const counts = useMemo(
    () => verdicts && tally(verdicts.values, 256, roster.passing("verdict")),
    [verdicts, roster.filters],
  );
  return (
    <div class="line">
      {(["failure", "partial", "unknown", "success"] as Verdict[]).map((verdict) => {
        const code = verdicts?.labels!.indexOf(verdict) ?? -1;
        const name = verdict === "unknown" ? "No verdict" : capital(verdict);
        return (
          code > 0 && (
            <Button
              look="chip"
              title={name}
              on={labelsOn(roster, "verdict").includes(verdict)}
              onClick={() => toggleLabel(roster, "verdict", verdicts!, verdict)}
            >
              <Light run={{ verdict }} />
              <span class="wide">{name}</span>
              <span class="figure">{whole(counts![code])}</span>
            </Button>
          )
        );
      })}
    </div>
  );
}

/** How many runs are chosen, and each filter that is on. */
export function Chosen({ roster, children }: { roster: Roster; children?: ComponentChildren }) {
  const { ask, fail, live } = useApp();
  const { chosen, count, total, filters } = roster;
  const download = (form: "jsonl" | "csv") =>
    ask("export", { form }).then((content) => {
      const href = URL.createObjectURL(new Blob([bytes(content)]));
      Object.assign(document.createElement("a"), { href, download: `runs.${form}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 10_000);
    }, fail);
  return (
    <div class="bar chosen">
      <span role="status">
        <b>{whole(chosen)}</b> {filters.size > 0 && `of ${whole(count)} `}
        {count === 1 ? "run" : "runs"}
        {count < total && <span class="quiet">, a sample of {whole(total)}</span>}
      </span>
      {children}
      {[...filters].map(
        ([name, { label }]) =>
          (children && name === "verdict") || (
            <Button look="chip" on title="Remove this filter" onClick={() => roster.filter(name)}>
              <span class="clip">{label}</span>
              <Icon name="close" />
            </Button>
          ),
      )}
      {filters.size > 1 && (
        <Button look="link" onClick={roster.clear}>
          Clear all
        </Button>
      )}
      <span class="grow" />
      {live && (
        <span class="line">
          <Button
            icon="download"
            title="Export as an evaluation set"
            disabled={!chosen}
            onClick={() => download("jsonl")}
          >
            JSONL
          </Button>
          <Button
            icon="download"
            title="Export as a table"
            disabled={!chosen}
            onClick={() => download("csv")}
          >
            CSV
          </Button>
        </span>
      )}
    </div>
  );
}
