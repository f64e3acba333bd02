-- A user's session in Neovim, with the set-up that the manual gives. It writes what it saw to seen.json.
vim.lsp.config("sqlmill", dofile(arg[1]))
vim.lsp.enable("sqlmill")
vim.cmd("filetype on")

local seen, patience = {}, 60000

local function wait(what, is_done)
  assert(vim.wait(patience, is_done, 20), "Still waiting for " .. what)
end

local function edit(path)
  vim.cmd("hide edit " .. path)
  wait("the server", function() return vim.lsp.get_clients({ bufnr = 0 })[1] ~= nil end)
  return vim.lsp.get_clients({ bufnr = 0 })[1]
end

local function go_to(pattern)
  vim.cmd("normal! gg0")
  assert(vim.fn.search(pattern, "c") > 0, pattern)
end

local function text()
  return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, false), "\n")
end

local function wait_for_file(ending)
  wait(ending, function() return vim.endswith(vim.api.nvim_buf_get_name(0), ending) end)
end

local function act(title)
  local before = text()
  vim.lsp.buf.code_action({ apply = true, filter = function(action) return vim.startswith(action.title, title) end })
  wait(title, function() return text() ~= before end)
end

local client = edit("models/totals.sql")

local function ask(method)
  return client:request_sync(method, vim.lsp.util.make_position_params(0, client.offset_encoding), patience, 0).result
end

vim.cmd([[%s/c\.name/'é😀' as face, c.nme/]])
wait("a diagnostic", function() return #vim.diagnostic.get(0) > 0 end)
local found = vim.diagnostic.get(0)[1]
seen.message = found.message
seen.marked = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})[1]

go_to([[c\.\zsnme]])
seen.completions = vim.tbl_map(function(item) return item.label end, ask("textDocument/completion").items)
act("Change")
wait("no diagnostic", function() return #vim.diagnostic.get(0) == 0 end)

go_to("amount")
seen.hover = ask("textDocument/hover").contents.value
vim.lsp.buf.definition()
wait_for_file("orders.sql")
seen.defined = vim.fn.expand("<cword>")

edit("models/totals.sql")
vim.cmd("SqlmillCompiled")
wait_for_file("totals.compiled.sql")
seen.compiled = text()

edit("models/totals.sql")
go_to("group by")
vim.cmd("SqlmillPreviewCte")
wait_for_file("totals.rows.txt")
seen.rows = text()

edit("models/everything.sql")
go_to([[\*]])
act("Expand")

edit("models/totals.sql")
go_to("amount")
vim.lsp.buf.rename("euros")
wait("a column's rename", function() return text():find("euros") ~= nil end)
go_to("orders")
vim.lsp.buf.rename("sales")
wait("a model's rename", function() return text():find("sales") ~= nil end)
vim.cmd("wall")

vim.fn.writefile({ vim.json.encode(seen) }, "seen.json")
client:stop()
wait("the server's end", function() return vim.lsp.get_client_by_id(client.id) == nil end)
