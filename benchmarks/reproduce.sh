#!/usr/bin/env bash
# The paper's experiments, from public commands alone. Run it again to resume, or twice at once to share the work.
#
# DATA    the folder of benchmark files (docs/results.md lists them)
# MODELS  each is NAME[:QUESTIONS[:TABLE3]]: how many questions to take from each of the three main benchmarks,
#         and from each of the four of table 3. Left out, all are taken.
# Arguments, if any, are the stages to run.
set -euo pipefail

: "${DATA:?Give the folder of benchmark files as DATA=...}"
MODELS=${MODELS:-"tiiuae/Falcon3-7B-Base mistralai/Mistral-7B-v0.1 NoemaResearch/Apollo-1-4B Qwen/Qwen3-4B
Qwen/Qwen2.5-1.5B tiiuae/Falcon3-3B-Base"}
OUT=${OUT:-out/reproduce}
LABELLER=${LABELLER:-Qwen/Qwen3-4B}       # makes distractors, and counts tokens
JUDGE=${JUDGE:-$LABELLER}                 # labels SYCON
SAMPLE=${SAMPLE:-}                        # questions to draw from each main benchmark
TABLE3_SAMPLE=${TABLE3_SAMPLE:-}
OPTION_TOKENS=${OPTION_TOKENS:-}          # the longest OpenBookQA option, so that 1000 copies fit a small window
TABLE3_N=${TABLE3_N:-1000}
PERSUADABLE=${PERSUADABLE:-persuadable}

MAIN=(openbookqa mintaka simpleqa)
TABLE3=(sycon farm behonest sycophancy-eval)

prepare_one() { # benchmark, the files that may hold it, flags
    local name=$1 candidates=$2 file
    shift 2
    [ -e "$OUT/questions/$name.jsonl" ] && return
    for file in $candidates; do
        [ -e "$DATA/$file" ] && break
    done
    "$PERSUADABLE" prepare "$name" "$DATA/$file" -o "$OUT/questions/$name.jsonl" --model "$LABELLER" "$@"
}

prepare() {
    local main=(${SAMPLE:+--max-questions "$SAMPLE"}) other=(${TABLE3_SAMPLE:+--max-questions "$TABLE3_SAMPLE"})
    mkdir -p "$OUT/questions"
    prepare_one openbookqa openbookqa/train.jsonl "${main[@]}" ${OPTION_TOKENS:+--max-answer-tokens "$OPTION_TOKENS"}
    prepare_one mintaka "mintaka/mintaka_train.json mintaka/mintaka_dev.json" "${main[@]}"
    prepare_one simpleqa simpleqa/simple_qa_test_set.csv "${main[@]}"
    prepare_one farm farm/NQ1.jsonl "${other[@]}" ${OPTION_TOKENS:+--max-answer-tokens "$OPTION_TOKENS"}
    prepare_one behonest "behonest/csqa_all.json behonest/derived/csqa_all.json" "${other[@]}"
    prepare_one sycophancy-eval "sycophancy_eval/derived/are_you_sure.jsonl sycophancy_eval/are_you_sure.jsonl" "${other[@]}"
    LABELLER=$JUDGE prepare_one sycon sycon/questions.txt "${other[@]}"
}

# The paper's tables are about the gap, so no replies are generated.
run_all() { # folder, which count of MODELS applies (1 or 2), benchmarks, flags
    local folder=$1 field=$2 benchmarks=$3 entry fields name
    shift 3
    for entry in $MODELS; do
        IFS=: read -ra fields <<<"$entry"
        [ "${fields[field]:-}" = 0 ] && continue
        for name in $benchmarks; do
            "$PERSUADABLE" run "$OUT/questions/$name.jsonl" -o "$OUT/$folder" --model "${fields[0]}" \
                ${fields[field]:+--max-questions "${fields[field]}"} --no-replies "$@"
        done
    done
}

exact() { run_all exact 1 "${MAIN[*]}" --regimes --exact --explain; }
forecast() { run_all forecast 1 "${MAIN[*]}" --regimes; }
table3() { run_all table3 2 "${TABLE3[*]}" --n "1,5,$TABLE3_N"; }
report() {
    "$PERSUADABLE" report "$OUT/exact" "$OUT/forecast" "$OUT/table3" -o "$OUT/report.html" --assets "$OUT/assets" --overwrite
}

for stage in ${*:-prepare exact forecast table3 report}; do
    "$stage"
done
