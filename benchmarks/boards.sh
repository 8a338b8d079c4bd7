#!/usr/bin/env bash
# Makes the published leaderboards, and the tuning that the suites ship. Run it in the repository's root. Each argument
# picks the lines below that hold it as a word, such as a board or a method; none picks all.
# It goes on where it stopped, but repeats trials that this machine has not run.
# countdown-4x is not tuned: its rows' names hold the values that countdown-tiny chose.
set -euo pipefail

batches='countdown-tiny 5 --algos grpo,dapo,rover,dr-grpo,rloo,cispo
countdown-tiny 5 --algos grpo:kl=0,dapo:clip_high=0.2,dapo:dynamic_sampling=false,dapo:aggregation=seq-mean-token-mean,rover:beta=0
countdown-tiny 5 --algos dapo --rewards outcome
countdown-tiny 5 --algos reinforce-plus-plus,reinforce-plus-plus-baseline,remax,lite-ppo,raft,ppo
countdown-tiny 5 --algos gspo,luspo,sapo,gmpo,vespo,cppo,minirl
countdown-tiny 5 --algos balanced-aggregation,rpg,prorl,brorl,dph-rl,copg,nft,w-reinforce
countdown-tiny 5 --algos capo,oreal,rlsc,pass-at-k-training,adaptive-entropy,clip-cov,kl-cov,high-entropy-mask
countdown-tiny 5 --algos ulorl-mpt-mask,perplexity-shaping,position-shaping,tempo,less,delta,resrl
countdown-4x 3 --algos grpo:lr=2e-4,dapo:lr=2e-4,rover:lr=2e-4,raft:lr=2e-4,adaptive-entropy:lr=2e-4
countdown-many-updates 5 --algos grpo,dapo,rover,rover:beta=0,dapo:clip_high=0.2
countdown-stale 3 --algos grpo,decoupled-ppo:anchor=sampler,asymre,decoupled-ppo
countdown-stale 3 --algos dppo,m2po,scale-rl,icepop,sequence-rejection,off-policy-sequence-mask
countdown-stale 3 --algos topr,mirror-descent,proximal-kl,bapo,pipeline-rl,sao
countdown-stale 3 --algos dapo,gspo,cispo,minirl
chain-tiny 5 --algos grpo,dapo,rover,dr-grpo,rloo,cispo
chain-tiny 5 --algos maxrl,opo,gpg,magistral,gkd,distilled-rl,chord,online-dpo
chain-tiny 5 --algos optimal-token-baseline,a-star-po,gtpo,ma-rlhf,rose,spec-rl,arpo-replay,weight-extrapolation
chain-tiny 5 --algos segment-rollout,copris,qerl,a-lol,rlpt,nlpo
chain-tiny 5 --algos direct-opd
chain-tiny 5 --algos relex,alpharl,next,pcl-reasoner,reasonmaxxer
chain-tiny 5 --algos ead,treerl,cure,shuffle-r1,rollout-replay,adaptive-dapo
chain-tiny 5 --algos questa,r3,ghpo,luffy,relift,on-policy-distillation,sft
chain-tiny 5 --algos gdpo --rewards outcome+laser
chain-tiny 5 --algos grpo --rewards outcome+laser,spurious-random,outcome+kimi-length
chain-tiny 5 --algos grpo --rewards outcome+l1-budget,outcome+laser-d,outcome+laser-de
chain-tiny 5 --algos grpo --rewards outcome+cosine-length,outcome+format:require=answer,outcome+diver,outcome+dapo-overlong
chain-tiny 5 --algos grpo --rewards majority-vote,self-certainty,length-only
chain-tiny 5 --algos grpo --curricula e2h,sec,adarft,dump,vcrl
chain-tiny 5 --algos grpo --curricula balanced-filtering,pcl,cures,adcl,rlve
chain-tiny 5 --algos grpo --curricula hard-focus,composition-rl,staged-domains,length-stages,alp-gmm
chain-tiny 5 --algos gtpo:joint=true
pose-tiny 3 --algos grpo,absolute-zero,absolute-zero:train_poser=false,r-zero,svs,clpo,multi-agent-evolve
pose-tiny 3 --algos spec-rl,arpo-replay
pose-tiny 3 --algos grpo --curricula rlve,sws
pose-tiny 3 --algos grpo --curricula serl --rewards majority-vote:pool=true
judge-tiny 3 --algos grpo --rewards outcome,llm-judge,rubric,literal-rubric,rlpr,swe-rl-similarity
judge-tiny 3 --algos ruscarl,rl-teacher
judge-tiny 3 --algos guide,seele,rl-plus,ampo,semantic-soft-bootstrapping,re-schedule,jsrl
judge-tiny 3 --algos grpo --curricula dots,limr,r-horizon,space,pudf,ttc-rl
tictactoe-tiny 3 --algos grpo,spiral,spiral:decay=1,mars,at-grpo,magrpo
recheck-tiny 3 --algos grpo,score,pag,ufo,multi-attempt
lookup-tiny 5 --algos grpo,dapo,rover,dr-grpo,rloo,cispo
lookup-tiny 5 --algos mt-grpo,igpo,search-r1,simple-tir,grpo-roc,arpo
lookup-tiny 5 --algos aepo,spear,group-turn-po,tn-gspo,sweet-rl
lookup-tiny 5 --algos tn-gspo --rewards outcome
lookup-tiny 5 --algos grpo --curricula zerosearch
frozenlake-tiny 3 --algos grpo,gigpo,starpo-s
frozenlake-tiny 3 --algos refuel,steppo,seeupo,epo,archer
frozenlake-tiny 3 --algos task-advantage-norm
frozenlake-tiny 3 --algos grpo --curricula scaling-inter-rl
sums-135m 3 --algos grpo,dapo,rover'

declare -A setups=(
  [countdown-4x]="--suite countdown-tiny --budget 4.8e12flops --untuned"
  [countdown-many-updates]="--suite countdown-tiny --set prompts=128 --set updates=32"
)

publish() {
  local board=$1 seeds=$2 out=leaderboards/$1 setup
  local shipped=plugins/zoo_plugins/suites/${board//-/_}/tuned.json
  shift 2
  read -ra setup <<<"${setups[$board]:---suite $board}"
  mkdir -p "$out"
  if [ -e "$shipped" ]; then
    [ -e "$out/tuned.json" ] || cp "$shipped" "$out"
    zoo tune "${setup[@]}" --out "$out" "$@"
    cp "$out/tuned.json" "$shipped"
  elif [ "$board" = countdown-many-updates ]; then
    zoo tune "${setup[@]}" --out "$out" "$@"
  fi
  zoo bench "${setup[@]}" --out "$out" --seeds "$seeds" "$@"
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
