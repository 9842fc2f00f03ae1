"""Measure the page's latency in Chromium, from the end of a live search's final audio to the rendered result.

Real hums are the microphone input. A hum that ends without a match is stopped by a click. Timing starts when
the browser delivers the audio to the page, so a real microphone's latency is excluded.
"""

import numpy as np
from live_search_setup import RATE_HZ, create_parser, print_latencies, sample_hums, serve_library_copy
from timing import print_metric
from web.chromium_launcher import PHONE_VIEWPORT, launch_chromium

from humdex.audio.wav import encode_wav

# The start time is the minimum of (block arrival - duration so far), so a late block counts as latency.
INSTRUMENTATION_SCRIPT = """
    window.AudioWorkletNode = class extends AudioWorkletNode {
        constructor(context, name, options) {
            super(context, name, options);
            const [state, rateHz] = [hum, context.sampleRate / options.processorOptions.decimationFactor];
            this.port.addEventListener("message", ({data}) => {
                state.lengthS += data.length / rateHz;
                state.startMs = Math.min(state.startMs, performance.now() - 1000 * state.lengthS);
                if (state.lengthS >= state.stopS && !state.results.some(isMatch)) {
                    state.stopS = Infinity;
                    document.getElementById("record").click();
                }
            });
        }
    };
    window.isMatch = (result) => result.status === "match";
    const json = Response.prototype.json;
    Response.prototype.json = async function () {
        const content = await json.call(this);
        if (content.result) hum.results.push(content.result);
        return content;
    };"""
# Resolves after the frame that renders the result.
RUN_SEARCH_SCRIPT = """(stopS) => new Promise((resolve) => {
    window.hum = {stopS, lengthS: 0, startMs: Infinity, results: []};
    const observer = new MutationObserver(() => {
        if (document.getElementById("search").dataset.phase !== "idle") return;
        observer.disconnect();
        const {status, heard_s} = hum.results.at(-1) ?? {};
        const error = () => document.getElementById("error-message").textContent;
        requestAnimationFrame(() => setTimeout(() => resolve(
            {status, heard_s, error: error(), latency_ms: performance.now() - hum.startMs - 1000 * heard_s}
        )));
    });
    document.getElementById("record").click();
    observer.observe(document.getElementById("search"), {attributeFilter: ["data-phase"]});
})"""


def main():
    arguments = create_parser(__doc__, hum_count=30).parse_args()
    hums, outcomes = sample_hums(arguments), []
    with (
        serve_library_copy(arguments.library) as stack,
        launch_chromium(microphone := stack.library / "hum.wav") as browser,
    ):
        page = browser.new_page(viewport=PHONE_VIEWPORT, permissions=["microphone"])
        page.add_init_script(INSTRUMENTATION_SCRIPT)
        page.goto(f"{stack.url}/#token={stack.settings.search_token}")
        for hum in hums:
            microphone.write_bytes(encode_wav(np.pad(hum, (0, RATE_HZ)), RATE_HZ))
            page.click("#status")  # Waits until the page accepts input, and enables its audio.
            outcome = page.evaluate(RUN_SEARCH_SCRIPT, len(hum) / RATE_HZ)
            if outcome["error"]:
                print(outcome["error"])
            else:
                outcomes.append(outcome)
    matched = [outcome for outcome in outcomes if outcome["status"] == "match"]
    print_metric("hums without an answer", len(hums) - len(outcomes), "")
    print_latencies("end of audio to any answer", [outcome["latency_ms"] for outcome in outcomes])
    print_latencies("end of audio to a match", [outcome["latency_ms"] for outcome in matched])
    if matched:
        print_metric(
            "heard before a match: median", np.median([outcome["heard_s"] for outcome in matched]), "s"
        )


if __name__ == "__main__":
    main()
