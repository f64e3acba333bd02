-- For Neovim 0.11 or later. Copy this to ~/.config/nvim/lsp/, and put vim.lsp.enable("sqlmill") in init.lua.
return {
  cmd = { "sqlmill", "lsp" },
  filetypes = { "sql", "yaml", "jinja", "markdown" },
  root_markers = { "dbt_project.yml" },
  workspace_required = true,
  flags = { debounce_text_changes = 0 }, -- or a rename could miss the latest edit of another buffer
  on_attach = function(client, buffer)
    local function add(name, command, takes_position)
      vim.api.nvim_buf_create_user_command(buffer, name, function()
        local place = vim.lsp.util.make_position_params(0, client.offset_encoding)
        local arguments = { place.textDocument.uri, takes_position and place.position or nil }
        client:exec_cmd({ title = name, command = command, arguments = arguments }, { bufnr = buffer })
      end, {})
    end
    add("SqlmillCompiled", "sqlmill.showCompiled")
    add("SqlmillPreview", "sqlmill.preview")
    add("SqlmillPreviewCte", "sqlmill.previewCte", true)
    add("SqlmillReadDatabase", "sqlmill.readDatabase")
  end,
}
