#!/usr/bin/env bash
# Makes the published leaderboards, and the tuning that the suites ship. Run it in the repository's root. Each argument
# picks the lines below that hold it as a word, such as a board or a method; none picks all.
# It goes on where it stopped, but repeats trials that this machine has not run.
set -euo pipefail

batches='countdown-tiny 5 --algos grpo,dapo,rover
countdown-tiny 3 --algos dr-grpo,rloo,reinforce-plus-plus,reinforce-plus-plus-baseline,remax,lite-ppo,raft,ppo
countdown-tiny 3 --algos gspo,luspo,cispo,sapo,gmpo,vespo,cppo,minirl
countdown-tiny 3 --algos balanced-aggregation,rpg,prorl,brorl,dph-rl,copg,nft,w-reinforce
countdown-tiny 3 --algos capo,oreal,rlsc,pass-at-k-training,adaptive-entropy,clip-cov,kl-cov,high-entropy-mask
countdown-tiny 3 --algos ulorl-mpt-mask,perplexity-shaping,position-shaping,tempo,less,delta,resrl
chain-tiny 3 --algos grpo
chain-tiny 3 --algos ead,treerl,cure,shuffle-r1,rollout-replay,adaptive-dapo
chain-tiny 3 --algos questa,r3,ghpo,luffy,relift,on-policy-distillation,sft
chain-tiny 3 --algos grpo --curricula e2h,sec,adarft
chain-tiny 3 --algos grpo --curricula dump,vcrl,balanced-filtering,pcl,cures,adcl
chain-tiny 3 --algos grpo --curricula rlve,hard-focus,composition-rl,staged-domains,length-stages,alp-gmm
chain-tiny 3 --algos grpo --rewards outcome+laser,spurious-random
chain-tiny 3 --algos grpo --rewards outcome+kimi-length,outcome+l1-budget,outcome+laser-d,outcome+laser-de
chain-tiny 3 --algos grpo --rewards outcome+cosine-length,outcome+format:require=answer,outcome+diver
chain-tiny 3 --algos grpo --rewards outcome+dapo-overlong
chain-tiny 3 --algos grpo --rewards majority-vote,self-certainty,length-only
frozenlake-tiny 3 --algos grpo,gigpo,starpo-s
frozenlake-tiny 3 --algos task-advantage-norm
frozenlake-tiny 3 --algos grpo --curricula scaling-inter-rl
lookup-tiny 3 --algos grpo,mt-grpo,igpo
lookup-tiny 3 --algos search-r1,simple-tir,grpo-roc,arpo
sums-135m 3 --algos grpo,dapo,rover'

publish() {
  local suite=$1 seeds=$2 out=leaderboards/$1
  local shipped=plugins/zoo_plugins/suites/${suite//-/_}/tuned.json
  shift 2
  mkdir -p "$out"
  [ -e "$out/tuned.json" ] || [ ! -e "$shipped" ] || cp "$shipped" "$out"
  zoo tune --suite "$suite" --out "$out" "$@"
  cp "$out/tuned.json" "$shipped"
  zoo bench --suite "$suite" --out "$out" --seeds "$seeds" "$@"
}

picked=()
for word in "${@:---algos}"; do
  before=${#picked[@]}
  while read -r batch; do
    [[ " ${batch//,/ } " != *" $word "* ]] || picked+=("$batch")
  done <<<"$batches"
  ((${#picked[@]} > before)) || { echo "no board or row is called '$word'" >&2 && exit 2; }
done
for batch in "${picked[@]}"; do
  read -ra words <<<"$batch"
  publish "${words[@]}"
done
