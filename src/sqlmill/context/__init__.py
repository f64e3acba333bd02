"""What a template can name: `ref`, `config`, `adapter`, `graph` and the rest."""
