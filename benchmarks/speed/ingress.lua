-- For wrk: sends the requests of the file that is named after `--` in turn, each with a new delivery id.
local heads, tails, sent = {}, {}, 0

function init(args)
  for head, tail in io.open(args[1], "rb"):read("*a"):gmatch("(%Z+)%z(%Z+)%z") do
    heads[#heads + 1], tails[#tails + 1] = head, tail
  end
  math.randomseed(tonumber(args[2]))
end

function request()
  sent = sent + 1
  local which = sent % #heads + 1
  local id = string.format("%08x-%04x-11f1-8000-%012x", math.random(2 ^ 31), math.random(2 ^ 15), sent)
  return heads[which] .. id .. tails[which]
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3, failed)
end
