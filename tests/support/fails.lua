-- A function that asserts that an action raises an error with some text in it.
return function(text, action, ...)
  local ok, message = pcall(action, ...)
  assert(not ok, "no error where one was due: " .. text)
  assert(message:find(text, 1, true), message)
end
