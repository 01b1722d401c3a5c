description: Google Sheets as a simple CRM, to read, add and change rows but not to clear or restructure a sheet
include:
  - sheets.spreadsheets.get
  - sheets.spreadsheets.values.get
  - sheets.spreadsheets.values.batchGet
  - sheets.spreadsheets.values.append
  - sheets.spreadsheets.values.update
  - sheets.spreadsheets.values.batchUpdate
