#include "flags/foreign_flags.h"

#include <algorithm>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/strings.h"

namespace lathe {
namespace {

// `flags` has ", " between them. Each is its spellings, the usual one first, and then a word for
// each value: X for any, or [X] for a switch that may be left out. In a refused flag, another word
// lists the values that ask for what lathe does anyway.
struct ForeignFlags {
  std::string_view flags;
  std::string_view reason;
};

constexpr ForeignFlags kWithoutEffect[] = {
    {"--flash-attn|-fa [X], --attention-max-batch|-amb X", "flash attention is always on"},
    {"--mla-use|-mla X", "multi-head latent attention is always on for models that have it"},
    {"--fused-moe|-fmoe", "MoE layers have only one implementation"},
    {"--run-time-repack|-rtr, --repack, --no-repack|-nr", "resident weights are always repacked"},
    {"--lazy-mode|-lzm X", "embedding rows are always read when they are used"},
    {"--rerank|--reranking", "a reranker is known by its files"},
    {"--check-tensors", "damaged weights are reported when a request meets them"},
    {"--warmup, --no-warmup", "there is no warm-up run"},

    {"--cpu-mask|-C X, --cpu-range|-Cr X, --cpu-strict X, --cpu-mask-batch|-Cb X, "
     "--cpu-range-batch|-Crb X, --cpu-strict-batch X",
     "threads use the CPUs that the process has; choose them with taskset or --numa"},
    {"--prio X, --prio-batch X", "threads have the process's priority; set it with nice"},
    {"--poll X, --poll-batch X", "threads spin briefly and then sleep, with no setting"},
    {"--threads-http X", "each connection has a thread; see --max-connections"},

    {"--fit|-fit [X], --fit-target|-fitt X, --fit-ctx|-fitc X",
     "what no flag sets is always fitted to the memory"},
    {"--kv-offload|-kvo, --no-kv-offload|-nkvo, --op-offload, --no-op-offload, --no-host, "
     "--n-cpu-ffn|-ncffn X",
     "a layer on a GPU keeps its KV cache and dense weights there; see --n-gpu-layers"},
    {"--moe-cache-mib X, --moe-cache-cpu-share X",
     "GPUs keep no cache of experts; see --n-cpu-moe and --stream-experts"},
    {"--mmproj-offload, --no-mmproj-offload, --mmproj-device|-mmdev X, --mtmd-batch-max-tokens X",
     "the projector runs on the main device, one image at a time"},
    {"--mmproj-auto", "the model's own projector is used unless --no-mmproj is given"},

    {"--cont-batching|-cb, --no-cont-batching|-nocb",
     "continuous batching is always on; see --parallel"},
    {"--kv-unified|-kvu, --no-kv-unified|-no-kvu", "requests always share one KV cache"},
    {"--cache-reuse X, --slot-prompt-similarity|-sps X, --cache-idle-slots, --no-cache-idle-slots",
     "each request reuses the longest prefix that is cached, and nothing is shifted"},
    {"--swa-full, --ctx-checkpoints|-ctxcp|--swa-checkpoints X, --checkpoint-min-step|-cms X",
     "windows and recurrent states are kept as --cache-ram has room"},
    {"--no-context-shift, --keep X", "the context is never shifted"},

    {"--draft-p-min|--spec-draft-p-min X, --spec-draft-p-split|--draft-p-split X",
     "each draft's length follows from the measured acceptance rate; --draft-max limits it"},
    {"--spec-type X, --spec-default, --spec-draft-sampling X, --spec-draft-backend-sampling, "
     "--no-spec-draft-backend-sampling, --lookup-cache-static|-lcs X, "
     "--lookup-cache-dynamic|-lcd X, --spec-ngram-mod-n-min X, --spec-ngram-mod-n-max X, "
     "--spec-ngram-mod-n-match X, --spec-ngram-simple-size-n X, --spec-ngram-simple-size-m X, "
     "--spec-ngram-simple-min-hits X, --spec-ngram-map-k-size-n X, --spec-ngram-map-k-size-m X, "
     "--spec-ngram-map-k-min-hits X, --spec-ngram-map-k4v-size-n X, "
     "--spec-ngram-map-k4v-size-m X, --spec-ngram-map-k4v-min-hits X, --spec-ngram-size-n X, "
     "--spec-ngram-size-m X, --spec-ngram-min-hits X",
     "lathe picks the fastest source of drafts itself, and none changes a reply; see --draft"},
    {"--spec-draft-threads|-td|--threads-draft X, "
     "--spec-draft-threads-batch|-tbd|--threads-batch-draft X, "
     "--spec-draft-cpu-mask|-Cd|--cpu-mask-draft X, "
     "--spec-draft-cpu-range|-Crd|--cpu-range-draft X, "
     "--spec-draft-cpu-strict|--cpu-strict-draft X, --spec-draft-prio|--prio-draft X, "
     "--spec-draft-poll|--poll-draft X, "
     "--spec-draft-cpu-mask-batch|-Cbd|--cpu-mask-batch-draft X, "
     "--spec-draft-cpu-strict-batch|--cpu-strict-batch-draft X, "
     "--spec-draft-prio-batch|--prio-batch-draft X, --spec-draft-poll-batch|--poll-batch-draft X",
     "the draft model shares the threads of --threads"},
    {"--spec-draft-device|-devd|--device-draft X, "
     "--spec-draft-override-tensor|-otd|--override-tensor-draft X, "
     "--spec-draft-cpu-moe|-cmoed|--cpu-moe-draft, "
     "--spec-draft-n-cpu-moe|--spec-draft-ncmoe|-ncmoed|--n-cpu-moe-draft X",
     "the draft model is all on the main GPU, or with -ngld 0 all on the CPU"},
    {"--spec-draft-type-k|-ctkd|--cache-type-k-draft X, "
     "--spec-draft-type-v|-ctvd|--cache-type-v-draft X, --spec-draft-n-ubatch X, "
     "--ctx-size-draft|-cd X",
     "the draft model's KV cache and batch size follow from the model's"},

    {"--backend-sampling|-bs", "sampling has only one implementation"},
    {"--dynatemp-exp X, --adaptive-decay X", "lathe lacks the sampler that it tunes"},
    {"--escape|-e", "escapes in --reverse-prompt and --dry-sequence-breaker are always read"},
    {"--jinja", "chat templates always run as Jinja"},
    {"--prefill-assistant", "a last assistant message is always continued"},
    {"--no-skip-chat-parsing", "replies are always parsed"},
    {"--video-fps X, --video-timestamp-interval X, --video-ffmpeg-dir X, --tts-lang X, "
     "--tts-voice X",
     "requests with video or audio are refused"},
    {"--media-path X, --media-allow-private-urls",
     "the server opens no file and fetches no URL for a request; send images in base64"},

    {"--metrics", "/metrics is always served"},
    {"--perf, --no-perf", "every reply has its timings"},
    {"--props", "/props can only be read"},
    {"--reuse-port", "the server has its port to itself"},
    {"--sleep-idle-seconds X", "the model of -m stays loaded; for others, see --keep-alive"},
    {"--models-memory-margin X", "without -m, models load within --models-memory"},
    {"--cors-methods X, --cors-headers X, --cors-credentials, --no-cors-credentials",
     "the sites of --cors-origins may use every route and header, and never cookies"},
    {"--path X, --ui-config|--webui-config X, --ui-config-file|--webui-config-file X",
     "the chat page is built in, and keeps its settings in the browser"},
    {"--no-agent|-no-ag, --no-ui-mcp-proxy|--no-webui-mcp-proxy, "
     "--ui-mcp-proxy-allow-private-urls, --allow-unauthenticated-tools, --tools-runtime X, "
     "--connect-code X",
     "the server runs no tools, proxy or tunnel"},
    {"--log-file X, --log-jsonl, --no-log-jsonl, --log-colors [X], --log-prefix, --no-log-prefix, "
     "--log-timestamps, --no-log-timestamps",
     "the log is plain lines on standard error, which can be redirected"},
    {"--log-prompts-dir X", "prompts are never logged"},
};

constexpr ForeignFlags kRefused[] = {
    {"--rope-scaling X, --rope-scale X, --rope-freq-base 0, --rope-freq-scale 0, "
     "--yarn-orig-ctx 0, --yarn-ext-factor -1, --yarn-attn-factor -1, --yarn-beta-slow -1, "
     "--yarn-beta-fast -1",
     "RoPE is as the model's keys say; change them with --override-kv, as docs/models.md shows"},
    {"--control-vector X, --control-vector-scaled X, --control-vector-layer-range X X",
     "there are no control vectors"},
    {"--shard|--ple X", "a model's parts must lie beside its first file"},
    {"--model-url|-mu X, --mmproj-url|-mmu X, --docker-repo|-dr X",
     "files come from a path or the Hugging Face hub; give one to -m or --mmproj"},
    {"--embd-gemma-default, --fim-qwen-1.5b-default, --fim-qwen-3b-default, "
     "--fim-qwen-7b-default, --fim-qwen-7b-spec, --fim-qwen-14b-spec, --fim-qwen-30b-default, "
     "--gpt-oss-20b-default, --gpt-oss-120b-default, --vision-gemma-4b-default, "
     "--vision-gemma-12b-default",
     "there are no built-in presets; name the model with -m org/repo[:quant]"},
    {"--rpc X", "a model is spread over machines with mpirun, as docs/cluster.md shows"},

    {"--context-shift", "a reply ends when the context is full; raise --ctx-size"},
    {"--kv-unified-per-slot X", "one request may take the whole context; set that with --ctx-size"},
    {"--image-min-tokens -1", "small images are sized as the publisher's own code does"},
    {"--samplers penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature, "
     "--sampler-seq|--sampling-seq edskypmxt",
     "samplers run in llama.cpp's default order; switch one off with its own flag"},
    {"--top-n-sigma|--top-nsigma -1|0, --dynatemp-range 0, --adaptive-target -1",
     "lathe lacks this sampler"},
    {"--grammar X, --grammar-file X", "send grammar with each request"},
    {"--json-schema|-j X, --json-schema-file|-jf X", "send json_schema with each request"},
    {"--spec-synth-len X, --spec-synth-rates X",
     "a drafted token is accepted only if the model would have written it"},
    {"--no-escape", "escapes are always read; write a backslash twice"},
    {"--special|-sp", "replies leave out control tokens; /completion has return_tokens"},
    {"--spm-infill", "the prefix always comes before the suffix"},
    {"--no-jinja", "chat templates always run as Jinja; choose another with --chat-template"},
    {"--no-prefill-assistant", "a last assistant message is always continued"},
    {"--skip-chat-parsing", "tool calls are always parsed; see --reasoning-format none"},
    {"--reasoning-preserve, --no-reasoning-preserve",
     "the template decides which reasoning stays; give its variable to --chat-template-kwargs"},
    {"--reasoning-budget-message X", "reasoning that runs out of budget is closed with no message"},
    {"--embd-normalize 2", "send embd_normalize or normalize with each request"},

    {"--ssl-key-file X, --ssl-cert-file X", "there is no TLS; put a reverse proxy in front"},
    {"--api-prefix X", "routes have no prefix; let a reverse proxy remove it"},
    {"--tools X, --agent|-ag, --mcp-servers-config X, --mcp-servers-json X, "
     "--ui-mcp-proxy|--webui-mcp-proxy, --connect",
     "the server runs no tools, proxy or tunnel"},
    {"--cache-list|-cl", "use `lathe list`"},
    {"--completion-bash", "use `lathe completion bash`"},
};

struct ForeignFlag {
  std::string_view name;
  std::vector<std::string_view> values;
  std::string_view reason;
  bool is_refused;
};

std::optional<ForeignFlag> find_foreign_flag(std::string_view given) {
  const std::string name = replaced(given, "_", "-");
  for (const bool is_refused : {false, true}) {
    using Groups = std::span<const ForeignFlags>;
    for (const ForeignFlags& group : is_refused ? Groups(kRefused) : Groups(kWithoutEffect)) {
      for (const std::string_view flag : split_at(group.flags, ',')) {
        const std::vector<std::string_view> words = split_at(trimmed(flag), ' ');
        const std::vector<std::string_view> spellings = split_at(words.front(), '|');
        if (!is_among(name, spellings)) continue;
        return ForeignFlag{
            spellings.front(), {words.begin() + 1, words.end()}, group.reason, is_refused};
      }
    }
  }
  return std::nullopt;
}

bool is_harmless(const ForeignFlag& flag, const std::vector<std::string>& values) {
  if (!flag.is_refused) return true;
  if (values.size() != 1 || flag.values.front() == "X") return false;
  const std::optional<double> number = read_real(values.front());
  return std::ranges::any_of(split_at(flag.values.front(), '|'), [&](std::string_view usual) {
    return usual == values.front() || (number && number == read_real(usual));
  });
}

}  // namespace

size_t pass_over_foreign_flag(std::span<const std::string> arguments) {
  const size_t sign = arguments.front().find('=');
  const std::optional<ForeignFlag> flag = find_foreign_flag(arguments.front().substr(0, sign));
  if (!flag) return 0;
  std::vector<std::string> values;
  if (sign != std::string::npos) values.push_back(arguments.front().substr(sign + 1));
  const bool is_switch = is_among("[X]", flag->values);
  size_t taken = 1;
  for (; values.size() < flag->values.size() && taken < arguments.size(); ++taken) {
    if (is_switch && arguments[taken].starts_with('-')) break;
    values.push_back(arguments[taken]);
  }
  if (values.size() > flag->values.size()) fail<UsageError>("{} takes no value", flag->name);
  if (!is_harmless(*flag, values)) {
    fail<UsageError>("{} is not supported, and cannot be ignored: {}", flag->name, flag->reason);
  }
  if (!is_switch && values.size() < flag->values.size())
    fail<UsageError>("{} needs a value", flag->name);
  if (is_switch && !values.empty() &&
      !is_in_list(ascii::lower_case(values.front()), "on off auto true false 1 0")) {
    fail<UsageError>("{} takes on, off or auto, not '{}'", flag->name, values.front());
  }
  log::info("{} has no effect: {}", flag->name,
            flag->is_refused ? "that value asks for what lathe does anyway" : flag->reason);
  return taken;
}

std::optional<std::string_view> reason_for_lacking(std::string_view flag) {
  const std::optional<ForeignFlag> found = find_foreign_flag(flag);
  if (!found) return std::nullopt;
  return found->reason;
}

}  // namespace lathe
