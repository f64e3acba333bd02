name: trial
profile: trial
vars: {colour: green}
on-run-start: ["{{ probe_place('on-run-start') }}"]
on-run-end: ["{{ probe_place('on-run-end') }}{{ probe_results() }}"]
