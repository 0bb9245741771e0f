# line 3: a comment starts with #
site: https://api.example.com
// the routes
routes: []
