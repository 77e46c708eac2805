// edge_runtime/answers/verdict.py for the browser. Every limit comes from the model file.

export function flagsFor(info, measures, shortSide) {
  // A measure that is not a number fails.
  const failed = info.checks.filter((check, at) => !(measures[at] <= check.limit));
  const flags = [...new Set(failed.map((check) => check.flag))];
  const isDark = info.framing === "trim" && flags.includes("too_dark");
  return shortSide < info.min_side && !isDark ? ["too_small"] : flags;
}

export function photoTypeFor(info, measures) {
  return info.close_ups && measures.at(-1) > 0 ? "close_up" : info.photo_types[0];
}

/** edge_runtime/answers/prior.py: the graph's probabilities, for a clinic's own mix of diagnoses. */
export function withPrior({ prior, labels, malignant }, scores) {
  if (!prior) return scores;
  const sides = labels.map((label) => malignant.includes(label));
  const total = (values, side) => values.reduce((sum, value, at) => sum + (sides[at] === side ? value : 0), 0);
  const weighted = Array.from(scores, (score, at) => score * prior.weights[at]);
  const shifted = sides.map(
    (side, at) => ((side ? prior.malignant_odds : 1) * weighted[at] * total(scores, side)) / (total(weighted, side) + 1e-30),
  );
  return shifted.map((value) => value / (total(shifted, true) + total(shifted, false)));
}

function triageOf({ urgent_from, routine_below }, risk) {
  if (risk === null) return "review";
  if (risk >= urgent_from) return "urgent";
  return routine_below !== null && risk < routine_below ? "routine" : "review";
}

/** The keys are those of `edge-derm infer --json`. `scores` are in the order of the labels. */
export function verdict(info, scores, flags, photoType) {
  if (flags.length) {
    const nothing = { top: null, probabilities: null, malignant_probability: null, candidates: null };
    return { ...nothing, photo_type: null, triage: "unassessable", flags };
  }
  const rules = (photoType === "close_up" && info.close_ups) || info;
  const probabilities = Object.fromEntries(info.labels.map((label, at) => [label, scores[at]]));
  const [top, ...others] = [...info.labels].sort((a, b) => probabilities[b] - probabilities[a]);
  const sum = info.malignant.reduce((total, label) => total + probabilities[label], 0);
  const risk = info.malignant.length ? Math.min(1, sum) : null;
  const isCandidate = (label) => probabilities[label] >= (rules.candidate_floors[label] ?? 0);
  return {
    top,
    probabilities,
    malignant_probability: risk,
    candidates: [top, ...others.filter(isCandidate)],
    photo_type: photoType,
    triage: triageOf(rules.thresholds, risk),
    flags,
  };
}
