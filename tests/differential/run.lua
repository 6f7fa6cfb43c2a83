-- Generates programs from seeds, runs each in the interpreter and in other modes, and compares the transcripts.
-- docs/safety.md describes it.
--   trufa run.lua FOLDER FIRST LAST [NAME=VALUE...]
--
--   modes=N     how many modes each batch of programs runs in, by turns; the default is 2
--   mode=TEXT   only this mode, as a failure names it
--   batch=N     how many programs share a process; the default is 50
--   seconds=N   how long a process may take; the default is 60
--   gpu=MODE    `simulated` with the feature gpu-simulator, or `real`; by default there is no such mode
--   lua=PATH    also compares the programs that use no `ffi` with this Lua 5.4
--   trufa=PATH  the command to test; the default is the one that runs this
-- A program that disagrees is left in FOLDER, shrunk, and the exit code is 1.
local here = arg[0]:match "^(.-)[^/]*$"
package.path = here .. "?.lua"
local new_dice, loops, objects, shrink = require "dice", require "loops", require "objects", require "shrink"

local folder, first, last = arg[1], math.tointeger(arg[2]), math.tointeger(arg[3])
assert(last, "usage: run.lua FOLDER FIRST LAST [NAME=VALUE...]")
local function quoted(word) return "'" .. word:gsub("'", "'\\''") .. "'" end
local options = { modes = "2", batch = "50", seconds = "60", trufa = quoted(arg[-1]) }
for at = 4, #arg do
  local name, value = assert(arg[at]:match "^(%a+)=(.*)")
  options[name] = value
end

local REFERENCE, SECONDS, BATCH = "--tier interpreter", math.tointeger(options.seconds), math.tointeger(options.batch)
-- Without `--stress compile`, a program is compiled only if it is long. One run of seeds in ten is.
local LONG_RUN, LONG_REPEATS = 50, 150
local function is_long(seed) return seed // LONG_RUN % 10 == 9 end

local function program(seed)
  local dice, repeats = new_dice(seed), is_long(seed) and LONG_REPEATS or 1
  local family = seed % 10
  if family == 0 then return objects(dice, seed % 20 == 0, repeats) end
  return loops(dice, family > 2, repeats)
end

local function modes_of(machines, stresses)
  local modes = {}
  for _, stress in ipairs(stresses) do
    for _, machine in ipairs(machines) do modes[#modes + 1] = machine .. stress end
  end
  return modes
end
local vector = { "--cpu avx2 --threads 1", "--cpu avx512 --threads 1", "--threads 3", options.gpu and "--gpu always --threads 1" }
local any = table.move(vector, 1, #vector, 3, { "--tier scalar", "--cpu baseline" })
local EAGER = { " --stress compile", " --stress compile,deopt", " --stress compile,gc", " --stress compile,deopt,gc" }
local LAZY = { "", " --stress gc", " --stress deopt" }

-- The first mode of a batch can reach kernels. The others go round all modes.
local function modes_for(batch, seed)
  if options.mode then return { options.mode } end
  local leading = modes_of(vector, is_long(seed) and LAZY or { EAGER[1], EAGER[2], EAGER[1], EAGER[3], EAGER[1], EAGER[4] })
  local all, dice = modes_of(any, is_long(seed) and LAZY or EAGER), new_dice(batch)
  local chosen = { options.modes ~= "0" and dice:pick(leading) or nil }
  while #chosen < tonumber(options.modes) and #all > 0 do
    local mode = table.remove(all, dice:roll(#all))
    if mode ~= chosen[1] then chosen[#chosen + 1] = mode end
  end
  return chosen
end

local function path_of(name) return ("%s/%s.lua"):format(folder, name) end

local function save(name, text)
  local file <close> = assert(io.open(path_of(name), "w"))
  assert(file:write(text))
end

-- Returns the transcript of each program that ended, by name, and all else that the process wrote.
local function transcripts(mode, names, seconds)
  local command = mode == "lua" and options.lua or options.trufa .. " --max-memory 1G " .. mode
  local words = { options.gpu == "simulated" and "TRUFA_SIMULATE_GPU=1" or "", "timeout", seconds, command, quoted(here .. "harness.lua") }
  for _, name in ipairs(names) do words[#words + 1] = quoted(path_of(name)) end
  local pipe <close> = assert(io.popen(table.concat(words, " ") .. " 2>&1"))
  local output, found, at = pipe:read "a", {}, 1
  for _, name in ipairs(names) do
    local _, start = output:find("\n== " .. name .. "\n", at, true)
    local stop, after = output:find("\n== end\n", start or #output, true)
    if not stop then break end
    found[name], at = output:sub(start + 1, stop), after
  end
  return found, output:sub(at)
end

local function first_difference(expected, actual)
  local others = actual:gmatch "[^\n]*"
  for line in expected:gmatch "[^\n]*" do
    local other = others() or ""
    if other ~= line then
      local at = 1
      while line:byte(at) == other:byte(at) do at = at + 1 end
      local from = math.max(at - 40, 1)
      return ("at byte %d of a note,\nexpected %q\n     got %q"):format(at, line:sub(from, at + 60), other:sub(from, at + 60))
    end
  end
  return "it has more notes than expected"
end

-- Says how a program alone disagrees, if it does.
local function disagreement(mode, text)
  save("trial", text)
  local expected = transcripts(REFERENCE, { "trial" }, SECONDS // 10).trial
  local actual, rest = transcripts(mode, { "trial" }, SECONDS // 3)
  if not expected or expected == actual.trial then return nil end
  return actual.trial and first_difference(expected, actual.trial) or "it did not end: " .. rest:sub(1, 600)
end

local failures = 0

local function report(mode, name, text, rest)
  failures = failures + 1
  local how = disagreement(mode, text)
  if how then
    text = shrink(text, function(candidate) return disagreement(mode, candidate) end)
    how = disagreement(mode, text)
  end
  save("failed-" .. name, text)
  print(("%s under `%s`: %s"):format(path_of("failed-" .. name), mode, how or "only in its batch; " .. rest:sub(1, 600)))
  io.stdout:flush()
end

-- What `--explain` says of a loop that really ran in each way.
local SIGNS = { { "compiled", ": scalar: " }, { "compiled", ": vector: " }, { "kernel", " lanes of " },
  { "avx2", " lanes of AVX2" }, { "avx512", " lanes of AVX-512" }, { "threads", " on several threads" },
  { "ptx", " on the GPU instead" }, { "ptx", " iterations on the GPU " }, { "deoptimized", ": compiled again " } }
local COUNTS = { "programs", "runs", "lua", "compiled", "deoptimized", "kernel", "avx2", "avx512", "threads", "ptx" }
local counts = {}
for _, name in ipairs(COUNTS) do counts[name] = 0 end

local function count_tiers(explanation, reached)
  for name, note in explanation:gmatch "\n  (p%d+):%d+([^\n]*)" do
    for _, sign in ipairs(SIGNS) do
      local key = name .. sign[1]
      if not reached[key] and note:find(sign[2], 1, true) then reached[key], counts[sign[1]] = true, counts[sign[1]] + 1 end
    end
  end
end

local function check_batch(from, to)
  local names, plain, texts, reached = {}, {}, {}, {}
  for seed = from, to do
    local name = "p" .. seed
    names[#names + 1], texts[name] = name, program(seed)
    assert(load(texts[name], "=" .. name))
    if not texts[name]:find('require "ffi"', 1, true) then plain[#plain + 1] = name end
    save(name, texts[name])
  end
  local expected, rest = transcripts(REFERENCE, names, SECONDS)
  assert(expected[names[#names]], ("the interpreter did not finish seeds %d to %d: %s"):format(from, to, rest))

  local function compare(mode, chosen)
    local actual, rest = transcripts(mode, chosen, SECONDS)
    for _, name in ipairs(chosen) do
      if actual[name] ~= expected[name] then report(mode, name, texts[name], rest) end
      if not actual[name] then break end
      counts[mode == "lua" and "lua" or "runs"] = counts[mode == "lua" and "lua" or "runs"] + 1
    end
    count_tiers(rest, reached)
  end
  -- `--explain` adds sample points to the code, so every other mode goes without, and is not counted.
  for at, mode in ipairs(modes_for(from // BATCH, from)) do compare(at % 2 == 1 and mode .. " --explain" or mode, names) end
  if options.lua then compare("lua", plain) end
  for _, name in ipairs(names) do os.remove(path_of(name)) end
  counts.programs = counts.programs + #names
end

assert(os.execute("mkdir -p " .. quoted(folder)))
for from = first, last, BATCH do check_batch(from, math.min(from + BATCH - 1, last)) end
for _, name in ipairs(COUNTS) do print(name, counts[name]) end
os.exit(failures == 0)
