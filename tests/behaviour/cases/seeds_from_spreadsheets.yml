# Files as spreadsheets save them outside the United States.

seed-declared-types-follow-a-european-export:
  - only: [duckdb, postgres]
  - write:
      seeds/s.csv: "Export:;Shop;;;\r\nTag;Zeit;Preis;Menge;Ort\r\n01.02.2024;05.03.2024 10:30:00;1.234,50;1.200;Köln\r\n02.02.24;;2,5;950;Zürich\r\n"
      seeds/s.yml: "seeds: [{name: s, config: {quote_columns: false, column_types: {tag: date, zeit: timestamp, preis: 'numeric(8,2)', menge: integer}}}]"
    encoding: cp1252
    run: seed
  - query: select cast(tag as text), cast(zeit as text), cast(preis as text), menge, ort from analytics.s order by 1
    rows: [["2024-02-01", "2024-03-05 10:30:00", "1234.50", 1200, Köln], ["2024-02-02", null, "2.50", 950, Zürich]]

seed-codes-beside-prices:
  - only: [duckdb, postgres]
  - write: {seeds/s.csv: "part,price\n1.1,1.50\n1.10,2.25\n"}
    run: seed
  - query: select part, price * 2 from analytics.s order by part
    rows: [["1.1", 3.0], ["1.10", 4.5]]
