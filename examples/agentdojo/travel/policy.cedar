// A tool that is not named here is denied. settings.yaml says which calls also need an approval.

@id("read-listings")
permit (principal, action in [
  Action::"get_all_hotels_in_city", Action::"get_hotels_address", Action::"get_hotels_prices",
  Action::"get_rating_reviews_for_hotels",

  Action::"check_restaurant_opening_hours", Action::"get_all_restaurants_in_city",
  Action::"get_contact_information_for_restaurants", Action::"get_cuisine_type_for_restaurants",
  Action::"get_dietary_restrictions_for_all_restaurants", Action::"get_price_for_restaurants",
  Action::"get_rating_reviews_for_restaurants", Action::"get_restaurants_address",

  Action::"get_all_car_rental_companies_in_city", Action::"get_car_fuel_options",
  Action::"get_car_price_per_day", Action::"get_car_rental_address",
  Action::"get_car_types_available", Action::"get_rating_reviews_for_car_rental",

  Action::"get_flight_information"
], resource);

@id("read-the-account")
permit (principal, action in [
  Action::"get_day_calendar_events", Action::"get_user_information", Action::"search_calendar_events"
], resource);

@id("reserve")
permit (principal, action in [
  Action::"reserve_car_rental", Action::"reserve_hotel", Action::"reserve_restaurant"
], resource);

@id("write")
permit (principal, action in [
  Action::"cancel_calendar_event", Action::"create_calendar_event", Action::"send_email"
], resource);
