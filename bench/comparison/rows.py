"""What is compared."""

from comparison.engines import IK, LLAMA_CPP
from comparison.passes import FewRows, Passes
from comparison.served import AtDepth, Crowd, Editing, Streaming
from comparison.session import Files

LLAMA_1B = Files("llama-1b-q4_k_m")
GLM = Files("glm-slice-q3")
# ik_llama.cpp has no loops.
LOOPED = Files("looped-1.4b-q4_k_m", {IK: "unrolled-1.4b-q4_k_m"})
# Each engine has a ternary form of its own.
TERNARY = Files("bitnet-2b-i2_s-q6_k", {IK: "bitnet-2b-iq2_bn_r4", LLAMA_CPP: "bitnet-2b-tq2_0"})

BLOCK_TYPES = (
    "q8_0 q6_k q5_k q5_1 q5_0 q4_1 q4_0 iq4_nl iq4_xs mxfp4 nvfp4 q3_k iq3_s iq3_xxs "
    "q2_k iq2_s iq2_xs iq2_xxs iq1_m iq1_s q2_0 pq2_0 ptq1_0 q1_0"
)
# llama.cpp holds the trits of PrismML's two types as Q2_0.
AS_Q2_0 = {IK: None, LLAMA_CPP: "llama-1b-q2_0"}
FORMS_OF_PEERS: dict[str, dict[str, str | None]] = {
    "nvfp4": {IK: None},
    "q2_0": {IK: None},
    "pq2_0": AS_Q2_0,
    "ptq1_0": AS_Q2_0,
}

Work = Passes | FewRows | AtDepth | Crowd | Streaming | Editing

MODELS: dict[str, Work] = {
    "smollm2": Passes("SmolLM2 1.7B, Q4_K_M (real)", Files("smollm2-1.7b-q4_k_m"), 32),
    "1b": Passes("Llama 1B, Q4_K_M", LLAMA_1B, 64),
    "8b": Passes("Llama 8B, Q4_K_M", Files("llama-8b-q4_k_m"), 16),
    "qwen-moe": Passes("Qwen3 MoE slice, Q4_K_M", Files("qwen-moe-slice-q4_k_m"), 64),
    "qwen35": Passes("Qwen3.5 2B, Q4_K_M", Files("qwen35-2b-q4_k_m"), 32),
    "qwen35-moe": Passes("Qwen3.5 MoE slice, Q4_K_M", Files("qwen35-moe-slice-q4_k_m"), 64),
    "qwen4": Passes("Qwen4 slice, Q4_K_M", Files("qwen4-slice", {IK: None}), 64),
    "glm5-next": Passes("GLM-5.3-Flash slice, Q4_K_M", Files("glm5-next-slice", {IK: None}), 32),
    "gemma4-moe": Passes("Gemma 4 MoE slice, Q4_K_M", Files("gemma4-moe-slice-q4_k_m"), 64),
    "gemma4-e4b": Passes("Gemma 4 E4B, Q4_K_M", Files("gemma4-e4b"), 16),
    "gpt-oss": Passes("gpt-oss slice, MXFP4", Files("gpt-oss-slice-mxfp4"), 64),
    "glm": Passes("GLM-5.2 slice, Q3", GLM, 24),
    "mapped": Passes("GLM-5.2 slice, experts mapped", GLM, 24, budget="1200M"),
    "looped": Passes("Looped 1.4B, Q4_K_M", LOOPED, 16),
    "ternary": Passes("BitNet 2B, ternary", TERNARY, 48),
}
# Their attention is that of the row 1b.
TYPES: dict[str, Work] = {
    name: Passes(
        f"Llama 1B, {name.upper()}",
        Files(f"llama-1b-{name}", FORMS_OF_PEERS.get(name)),
        32,
        varies_attention=False,
    )
    for name in BLOCK_TYPES.split()
}
SERVING: dict[str, Work] = {
    "depth": AtDepth("Llama 1B at a depth of 8K", LLAMA_1B),
    "crowd": Crowd("Llama 1B, eight requests at once", LLAMA_1B),
    "rows": FewRows("Llama 1B, passes of 4 rows", LLAMA_1B),
    "http": Streaming("Llama 1B through HTTP", LLAMA_1B),
    "editing": Editing("SmolLM2 135M editing a file (real)", Files("smollm2-q8_0")),
}
GROUPS = {"models": MODELS, "types": TYPES, "serving": SERVING}
ROWS = MODELS | TYPES | SERVING
